//! The roll-out that docs/administrators.md describes, as one story. With `--nocapture` the test
//! prints each command and its output.

use std::cell::RefCell;
use std::time::Duration;

use kubecred_testbed::rancher::{ApiKey, User};
use kubecred_testbed::{Generation, Outcome, PATIENCE, Person, wait_until};
use serde_json::{Value, json};

use super::site::{Site, with_site};
use crate::jobs::examples;
use crate::support::{CLUSTER, assert_has, person, unshare_flags};

const GUIDE: &str = include_str!("../../docs/administrators.md");
const WEEK: Duration = Duration::from_hours(7 * 24);

struct Story<'a> {
    site: &'a Site<'a>,
    unshare_flags: String,
    /// Every command line that has run.
    commands: RefCell<Vec<String>>,
}

/// A user's computer. Its commands run in a namespace that has its host name.
struct Machine<'a> {
    story: &'a Story<'a>,
    name: &'static str,
    user: User,
    person: Person,
}

#[test]
fn a_roll_out_ends_with_a_clean_audit() {
    let Some(unshare_flags) = unshare_flags("u") else { return };
    with_site(Generation::V2_12, |site| {
        let story = Story { site, unshare_flags, commands: RefCell::default() };
        story.tell();
        let commands = story.commands.into_inner();
        let blocks = examples(GUIDE, "console", &site.rancher).concat();
        for command in blocks.lines().filter_map(|line| line.strip_prefix("$ ")) {
            assert!(commands.iter().any(|it| it == command), "the story lacks `{command}`");
        }
    });
}

impl Story<'_> {
    fn tell(&self) {
        let (site, rancher) = (self.site, &self.site.rancher);
        let [carol, ci, erin] = ["carol", "ci", "erin"].map(|name| rancher.add_user(name));
        site.person.kubecred(&["logout"]).success();
        let mut admin = self.machine("admin-pc", &site.administrator);
        admin.install_company_files();
        admin.log_in();

        // Ann and Bob use downloaded kubeconfigs, CI has a key that never expires, and Carol left.
        let mut ann = self.machine("ann-laptop", &site.ann);
        let mut bob = self.machine("bob-laptop", &site.bob);
        for machine in [&ann, &bob] {
            machine.person.write_kubeconfig(&rancher.kubeconfig(&machine.user, CLUSTER));
            machine.kubectl().success();
        }
        let mut runner = self.machine("runner", &ci);
        runner.person.set_env("KUBECRED_RANCHER_SERVER", rancher.host());
        runner.person.set_env("KUBECRED_RANCHER_CACERTS", rancher.ca_file());
        let key = rancher.create_key(&ci, &ApiKey { description: "deploy", ..ApiKey::default() });
        runner.person.set_env("KUBECRED_RANCHER_TOKEN", &key.bearer);
        runner.run_job().success();
        rancher.kubeconfig(&carol, CLUSTER);
        rancher.deactivate_user(&carol);

        // 1. Audit.
        assert_eq!(admin.run("kubecred admin audit").code, 1);
        assert_eq!(admin.must_move(), json!(["ann", "bob", "ci"]));

        // 2. Change the settings. The old tokens keep working, so their users must still move.
        admin.run("kubecred admin set kubeconfig-generate-token false --yes").success();
        admin.run("kubecred admin set kubeconfig-default-token-ttl-minutes 8h --yes").success();
        let change = admin.run("kubecred admin set auth-token-max-ttl-minutes 7d --yes").success();
        assert_has(&change.stdout, "every 7d: ci (1).");
        admin.run("kubecred admin set token-hashing true --yes").success();
        admin.log_in();
        wait_until("the deletion of the administrator's 30-day token", PATIENCE, || {
            rancher.tokens().iter().all(|token| token.user != "admin" || token.ttl < Some(WEEK))
        });
        bob.kubectl().success();
        assert_eq!(admin.must_move(), json!(["ann", "bob", "ci"]));

        // 3. Ship the company's files. Ann moves, and Erin starts on two new machines.
        ann.install_company_files();
        ann.move_to_kubecred();
        let [mut stolen, mut desktop] =
            ["erin-laptop", "erin-desktop"].map(|name| self.machine(name, &erin));
        for machine in [&mut stolen, &mut desktop] {
            machine.install_company_files();
            machine.log_in();
        }
        desktop.kubectl().success();
        let too_long = ann.run("kubecred token --context prod -o token --min-ttl 2h").failure();
        assert_has(&too_long.stderr, "max-token-ttl");
        runner.person.unset_env("KUBECRED_RANCHER_TOKEN");
        runner.person.set_env("KUBECRED_RANCHER_USERNAME", &ci.name);
        runner.person.set_env("KUBECRED_RANCHER_PASSWORD", &ci.password);
        runner.run_job().success();

        // 4. See who has moved.
        admin.run("kubecred admin tokens --by user").success();
        let expected = json!({
            "admin": [["admin-pc"], 0],
            "ann": [["ann-laptop"], 0],
            "bob": [[], 1],
            "carol": [[], 0],
            "ci": [[], 1],
            "erin": [["erin-desktop", "erin-laptop"], 0],
        });
        assert_eq!(admin.progress(), expected);
        assert_eq!(admin.must_move(), json!(["bob", "ci"]));

        // 5. Erin's laptop is stolen. It is switched off, and no lease names it.
        stolen.run("kubecred daemon stop").success();
        let leases = admin.run("kubecred admin tokens --machine erin-laptop --kind kubecred-lease");
        assert_has(&leases.success().stdout, "No token matches.");
        admin.run("kubecred admin revoke --user erin --machine erin-laptop --yes").success();
        assert_has(&stolen.kubectl().failure().stderr, "kubecred login");
        desktop.kubectl().success();

        // 6. End the old tokens, which makes Bob move too.
        admin.run("kubecred admin revoke --not-kubecred --disable --yes").success();
        bob.kubectl().failure();
        bob.install_company_files();
        bob.run("kubecred kubeconfig convert").success();
        bob.log_in();
        assert_ne!(admin.audit()["findings"], json!([]), "Carol's token is only disabled");
        admin.run("kubecred admin revoke --not-kubecred --yes").success();
        assert!(rancher.token(&key.name).is_none());

        // 7. The audit is clean, and everybody can work.
        for machine in [&ann, &bob, &desktop] {
            machine.kubectl().success();
        }
        runner.run_job().success();
        let screen = admin.run("kubecred admin audit").success().stdout;
        assert_has(&screen, "0 serious findings, 0 warnings.");
        let audit = admin.audit();
        let checks = audit["checks"].as_array().unwrap();
        assert!(checks.iter().all(|check| check["result"] == "passed"), "{audit:#}");
        assert!(rancher.tokens().iter().all(|token| token.ttl.is_some_and(|ttl| ttl <= WEEK)));
    }

    fn machine(&self, name: &'static str, user: &User) -> Machine<'_> {
        Machine { story: self, name, user: user.clone(), person: person() }
    }
}

impl Machine<'_> {
    /// Installs the guide's config.toml and policy file.
    fn install_company_files(&mut self) {
        let rancher = &self.story.site.rancher;
        let [config, policy] = examples(GUIDE, "toml", rancher).try_into().unwrap();
        let config = config.replace("5F:0C:...:9A", rancher.pki().ca_fingerprint());
        let config = self.person.write("etc/config.toml", config);
        let policy = self.person.write("etc/policy.toml", policy);
        self.person.set_env("KUBECRED_SYSTEM_CONFIG", config);
        self.person.set_env("KUBECRED_POLICY", policy);
    }

    /// Runs a command line, with the user's password on stdin.
    #[track_caller]
    #[expect(clippy::print_stdout, reason = "the guide's output is copied from this transcript")]
    fn run(&self, line: &str) -> Outcome {
        let Story { site, unshare_flags, commands } = self.story;
        let script = format!("hostname {} && exec {line}", self.name);
        site.rancher.sync_objects();
        let arguments = [unshare_flags, "sh", "-c", &script];
        let outcome = self.person.run_with_stdin("unshare", &arguments, &self.user.password);
        site.rancher.sync_objects();
        let output = format!("{}{}", outcome.stdout, outcome.stderr);
        site.assert_no_secret(&output, "");
        println!("{}$ {line}\n{output}", self.name);
        commands.borrow_mut().push(line.to_owned());
        outcome
    }

    /// Follows the advice of `doctor` and `convert`, until device management's check passes.
    fn move_to_kubecred(&self) {
        let check = || self.run("kubecred doctor --all --strict");
        assert_has(&check().failure().stdout, "kubecred kubeconfig convert");
        let advice = self.run("kubecred kubeconfig convert").success().stderr;
        self.log_in();
        let delete = advice.lines().find(|line| line.contains("kubecred tokens delete")).unwrap();
        self.run(delete.trim()).success();
        check().success();
    }

    /// Names no server and no CA. Returns when the token that Rancher first issued is gone.
    fn log_in(&self) {
        let unmarked_tokens = || {
            let tokens = self.story.site.rancher.tokens();
            tokens.iter().filter(|token| token.kind.as_deref() == Some("kubeconfig")).count()
        };
        let before = unmarked_tokens();
        let line = format!("kubecred login --username {} --password-stdin", self.user.name);
        self.run(&line).success();
        wait_until("the first token's deletion", PATIENCE, || unmarked_tokens() == before);
    }

    fn kubectl(&self) -> Outcome {
        self.run("kubectl --context prod get --raw /version")
    }

    fn run_job(&self) -> Outcome {
        self.run("kubecred run --cluster prod -- kubectl --context prod get --raw /version")
    }

    fn audit(&self) -> Value {
        self.run("kubecred admin audit -o json").json()
    }

    fn must_move(&self) -> Value {
        let audit = self.audit();
        let found = audit["findings"].as_array().unwrap().iter().find(|it| it["id"] == "must-move");
        found.unwrap()["users"].as_array().unwrap().iter().map(|it| it["name"].clone()).collect()
    }

    /// For each user, the machines that have kubecred, and the number of other working tokens.
    fn progress(&self) -> Value {
        let groups = self.run("kubecred admin tokens --by user -o json").success().json();
        let summary = |group: &Value| {
            let machines = group["machines"].as_array().unwrap().iter();
            let machines: Vec<_> = machines.map(|machine| &machine["name"]).collect();
            (group["name"].as_str().unwrap().to_owned(), json!([machines, group["other_tokens"]]))
        };
        groups.as_array().unwrap().iter().map(summary).collect()
    }
}
