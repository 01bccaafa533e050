//! A Rancher that runs in a real API server, and its administrator.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use jiff::{SignedDuration, Timestamp};
use kubecred_testbed::rancher::crds::{self, EXT_GROUP, MANAGEMENT_GROUP};
use kubecred_testbed::rancher::{ApiKey, Cluster, User};
use kubecred_testbed::{Generation, Lab, Outcome, PATIENCE, Person, Rancher, wait_until};
use serde_json::{Value, json};

use crate::support::{CLUSTER, files_under, person};

/// The secret of every token that a test plants straight in etcd.
pub const PLANTED_SECRET: &str = "plantedsecretplantedsecret";
pub const DAY_MS: i64 = 86_400_000;
/// How requests for v3 tokens begin in the double's log, after their method.
pub const V3_PATH: &str = "/k8s/clusters/local/apis/management.cattle.io/v3/tokens";

/// Fields drop in order, so the administrator's daemon stops first.
pub struct Site<'a> {
    /// Logged in as `admin`. The kubeconfig's context `lab` reaches the API server directly.
    pub person: Person,
    pub rancher: Rancher,
    pub administrator: User,
    pub ann: User,
    pub bob: User,
    pub lab: &'a Lab,
}

/// Runs a test with a new site. Tests take turns with one API server, as a start is slow.
pub fn with_site(generation: Generation, test: impl FnOnce(&Site<'_>)) {
    let Some(shared) = shared_lab() else { return };
    let lab = shared.lock().unwrap_or_else(PoisonError::into_inner);
    for group in [MANAGEMENT_GROUP, EXT_GROUP] {
        lab.etcd().delete_group(group);
    }
    let (rancher, mut person) = (Rancher::start(generation), person());
    let [admin, ann, bob] = ["admin", "ann", "bob"].map(|name| rancher.add_user(name));
    rancher.add_cluster(Cluster::new(CLUSTER, "prod"));
    rancher.run_in(&lab);
    person.set_env("KUBECRED_LOG", "debug");
    person.write_kubeconfig(&std::fs::read_to_string(lab.admin_kubeconfig()).unwrap());
    person.login(&rancher, &admin);
    wait_until("the login to have one token", PATIENCE, || rancher.tokens().len() == 1);
    let site = Site { person, rancher, administrator: admin, ann, bob, lab: &lab };
    test(&site);
    // The store rightly holds the administrator's own tokens, but nobody else's.
    let own = site.rancher.tokens().into_iter().filter(|token| token.user == "admin");
    let own: String = own.map(|token| token.bearer).collect();
    for path in files_under(&site.person.kubecred_home()) {
        let contents =
            String::from_utf8_lossy(&std::fs::read(&path).unwrap_or_default()).into_owned();
        let is_store = path.parent().is_some_and(|folder| folder.ends_with("store"));
        site.assert_no_secret(&contents, if is_store { &own } else { "" });
    }
}

fn shared_lab() -> Option<Arc<Mutex<Lab>>> {
    static SHARED: Mutex<Weak<Mutex<Lab>>> = Mutex::new(Weak::new());
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    shared.upgrade().or_else(|| {
        let lab = Lab::start()?;
        crds::install(&lab);
        lab.grant_cluster_admin("u-admin");
        let lab = Arc::new(Mutex::new(lab));
        *shared = Arc::downgrade(&lab);
        Some(lab)
    })
}

impl Site<'_> {
    /// Runs `kubecred admin` with these words, and checks that its output holds no secret.
    #[track_caller]
    pub fn admin(&self, words: &str) -> Outcome {
        self.admin_as(&self.person, words)
    }

    #[track_caller]
    pub fn admin_as(&self, person: &Person, words: &str) -> Outcome {
        self.rancher.sync_objects();
        let words = shlex::split(&format!("admin {words}")).unwrap();
        let outcome = person.kubecred(&crate::support::borrowed(&words));
        self.assert_no_secret(&format!("{}{}", outcome.stdout, outcome.stderr), "");
        self.rancher.sync_objects();
        outcome
    }

    #[track_caller]
    pub fn assert_no_secret(&self, text: &str, allowed: &str) {
        for secret in self.rancher.secrets().into_iter().chain([PLANTED_SECRET.into()]) {
            assert!(
                !text.contains(&secret) || allowed.contains(&secret),
                "a secret is in:\n{text}"
            );
        }
    }

    /// The names that `admin tokens` lists with these filters.
    #[track_caller]
    pub fn listed(&self, filters: &str) -> BTreeSet<String> {
        let list = self.admin(&format!("tokens {filters} -o json")).success().json();
        list.as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap().into()).collect()
    }

    /// Creates a token in the double, and returns its name as `admin tokens` shows it.
    pub fn key(&self, user: &User, key: ApiKey<'_>) -> String {
        let token = self.rancher.create_key(user, &key);
        token.bearer.split(':').next().unwrap().to_owned()
    }

    /// Stores a v3 token that was created some days ago. `fields` replace those of an API key.
    pub fn plant(&self, name: &str, user_id: &str, age_in_days: i64, fields: &Value) {
        self.plant_all([name.to_owned()].into_iter(), user_id, age_in_days, fields);
    }

    pub fn plant_all(
        &self,
        names: impl Iterator<Item = String>,
        user_id: &str,
        age_in_days: i64,
        fields: &Value,
    ) {
        let mut token = crds::v3_token("NAME", user_id, PLANTED_SECRET);
        for (name, value) in fields.as_object().unwrap() {
            match name.as_str() {
                "kind" => {
                    token["metadata"]["labels"]["authn.management.cattle.io/kind"] = value.clone();
                }
                "finalizers" | "ownerReferences" => token["metadata"][name] = value.clone(),
                _ => token[name] = value.clone(),
            }
        }
        // `kubectl apply` leaves a copy of the whole object, with its secret, in this annotation.
        let copy = json!({"token": PLANTED_SECRET}).to_string();
        token["metadata"]["annotations"] =
            json!({"kubectl.kubernetes.io/last-applied-configuration": copy});
        token["metadata"]["creationTimestamp"] = days_ago(age_in_days).into();
        token["metadata"]["uid"] = "uid-NAME".into();
        let text = token.to_string();
        let objects = names.map(|name| (name.clone(), text.replace("NAME", &name)));
        self.lab.etcd().put(MANAGEMENT_GROUP, "tokens", objects);
    }

    /// Stores an ext token that never expires, and was created some days ago. Returns its id.
    pub fn plant_ext(&self, name: &str, user_id: &str, age_in_days: i64) -> String {
        let token = json!({
            "apiVersion": "ext.cattle.io/v1", "kind": "Token",
            "metadata": {"name": name, "uid": name, "creationTimestamp": days_ago(age_in_days)},
            "spec": {"userID": user_id, "ttl": -1, "enabled": true},
        });
        let objects = [(name.to_owned(), token.to_string())];
        self.lab.etcd().put(EXT_GROUP, "tokens", objects.into_iter());
        format!("ext/{name}")
    }

    /// Whether the API server has the token.
    pub fn has(&self, id: &str) -> bool {
        self.object(id).is_some()
    }

    /// The token as the API server has it.
    pub fn object(&self, id: &str) -> Option<Value> {
        let path = match id.strip_prefix("ext/") {
            Some(name) => format!("{}/{name}", crds::EXT_TOKENS),
            None => format!("{}/{id}", crds::V3_TOKENS),
        };
        let (status, object) = self.lab.request("GET", &path, None);
        (status == 200).then_some(object)
    }

    /// A person who is logged in as a new user with only these RBAC rules.
    pub fn person_with_rules(&self, name: &str, rules: &Value) -> Person {
        let (user, rbac) = (self.rancher.add_user(name), "/apis/rbac.authorization.k8s.io/v1");
        let metadata = json!({"name": name});
        self.lab.create(
            &format!("{rbac}/clusterroles"),
            &json!({"metadata": metadata, "rules": rules}),
        );
        let binding = json!({
            "metadata": metadata,
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "User", "name": user.id}],
        });
        self.lab.create(&format!("{rbac}/clusterrolebindings"), &binding);
        let first = |field: &str| &rules[0][field][0];
        let attributes = json!({
            "verb": first("verbs"), "group": first("apiGroups"), "resource": first("resources"),
            "name": first("resourceNames"),
        });
        let review = json!({"spec": {"user": user.id, "resourceAttributes": attributes}});
        wait_until("the grant", PATIENCE, || {
            let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
            self.lab.create(path, &review)["status"]["allowed"] == true
        });
        let person = person();
        person.login(&self.rancher, &user);
        person
    }
}

pub fn days_ago(days: i64) -> String {
    let time = Timestamp::now() - SignedDuration::from_hours(24 * days);
    time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

pub fn set_of<const N: usize>(names: [&str; N]) -> BTreeSet<String> {
    names.into_iter().map(str::to_owned).collect()
}

/// The description that kubecred gives a lease.
pub fn lease_of(machine: &str, first_token: &str, chain: &str) -> String {
    format!("kubecred lease on {machine}, first login {first_token}, chain {chain}")
}
