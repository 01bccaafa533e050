//! `cargo xtask demo`.

mod screen;
mod server;
mod shell;

use std::collections::HashSet;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use kubecred_testbed::{Person, Rancher};

use crate::workspace;
use screen::Screen;
use server::{DemoServer, PROD};

const TOKEN_LIFETIME: Duration = Duration::from_secs(12);
const LIFETIMES: u32 = 4;

#[derive(clap::Args)]
pub struct Arguments {
    /// Also draw the run as an SVG file
    #[arg(long, value_name = "FILE")]
    picture: Option<PathBuf>,
    /// Instead, open a shell in which you can try kubecred on the demo's server
    #[arg(long, conflicts_with = "picture")]
    shell: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    workspace::run(&mut workspace::cargo(&["build", "--locked", "--workspace", "--bins"]))?;
    let server = DemoServer::start();
    let person = Person::new(workspace::target().join("debug"));
    if arguments.shell {
        return shell::run(&server, &person);
    }
    let DemoServer { rancher, user: ann, lab } = &server;
    let mut screen = Screen::new(&person.home());
    let ttl = format!("--ttl={}s", TOKEN_LIFETIME.as_secs());
    println!(
        "The kubeconfig is the one that Rancher generates, with {ttl} added to save you an hour."
    );
    person.write_kubeconfig(
        &rancher.exec_kubeconfig(PROD).replace("- token\n", &format!("- token\n        - {ttl}\n")),
    );
    screen.command(
        "kubecred shim install --dir bin",
        &person.kubecred(&["shim", "install", "--dir", "bin"]),
    )?;
    screen.command(
        &format!(
            "kubecred login {} --username ann --password-stdin --cacerts ca.crt",
            rancher.host()
        ),
        &person.try_login(rancher, ann, &[]),
    )?;

    let client = if lab.is_some() { "kubectl auth whoami" } else { "GET /api" };
    screen.show(&format!("$ while sleep 5; do {client}; done"));
    let (began, mut requests) = (Instant::now(), 0);
    let mut tokens = HashSet::new();
    while began.elapsed() < TOKEN_LIFETIME * LIFETIMES {
        rancher.clear_requests();
        let answer = request(&person, rancher, lab.is_some(), &ttl)?;
        let used = rancher
            .requests()
            .into_iter()
            .rfind(|it| it.path.starts_with("/k8s/"))
            .and_then(|it| it.token);
        let (used, elapsed) = (used.unwrap_or_default(), began.elapsed().as_secs());
        let left = rancher.remaining_life(&used).as_secs();
        screen.show(&format!("{answer}   # at {elapsed:>2}s, with {used}, which has {left}s left"));
        requests += 1;
        tokens.insert(used);
        sleep(Duration::from_secs(5));
    }
    screen.command("kubecred logout", &person.kubecred(&["logout"]))?;
    let (logins, tokens, left) =
        (rancher.login_attempts(), tokens.len(), rancher.live_tokens().len());
    println!(
        "\n{requests} requests succeeded with {logins} login and {tokens} tokens. {left} are left on the server."
    );
    arguments.picture.iter().try_for_each(|path| screen.draw(path))
}

fn request(person: &Person, rancher: &Rancher, with_kubectl: bool, ttl: &str) -> Result<String> {
    if with_kubectl {
        let outcome =
            person.kubectl(&["auth", "whoami", "-o", "jsonpath={.status.userInfo.username}"]);
        return Ok(outcome.success().stdout);
    }
    let token =
        person.run("rancher", &["token", "--server", &rancher.host(), ttl]).success().token();
    let url = format!("{}/k8s/clusters/{PROD}/api", rancher.url());
    Ok(rancher
        .pki()
        .client()
        .get(url)
        .bearer_auth(token)
        .send()?
        .error_for_status()?
        .status()
        .to_string())
}
