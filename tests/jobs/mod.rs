//! Unattended jobs: their variables, `kubecred run`, and working without a daemon.

mod alone;
mod kubeconfig;
mod request_counts;
mod rotation;
mod run;
mod scripts;
mod signals;
mod variables;

use std::fs;
use std::path::Path;
use std::time::Duration;

use kubecred_testbed::Rancher;
use kubecred_testbed::rancher::{ApiKey, TokenInfo, User};

use crate::support::{Scene, files_under};

const HOUR: Duration = Duration::from_hours(1);

/// A scene whose variables name the server, and hold no secret yet.
pub fn job() -> Scene {
    let mut scene = Scene::new();
    scene.person.set_env("KUBECRED_RANCHER_SERVER", scene.rancher.host());
    scene.person.set_env("KUBECRED_RANCHER_CACERTS", scene.rancher.ca_file());
    scene
}

pub fn password_job() -> Scene {
    let mut scene = job();
    let ann = scene.ann.clone();
    give_password(&mut scene, &ann);
    scene
}

pub fn key_job() -> (Scene, TokenInfo) {
    let mut scene = job();
    let key = scene.rancher.create_key(&scene.ann, &ApiKey::default());
    scene.person.set_env("KUBECRED_RANCHER_TOKEN", &key.bearer);
    (scene, key)
}

fn give_password(scene: &mut Scene, user: &User) {
    scene.person.set_env("KUBECRED_RANCHER_USERNAME", &user.name);
    scene.person.set_env("KUBECRED_RANCHER_PASSWORD", &user.password);
}

/// The names of the tokens that the server holds, expired ones included.
pub fn held(rancher: &Rancher) -> Vec<String> {
    rancher.tokens().into_iter().map(|token| token.name).collect()
}

#[track_caller]
fn owner(scene: &Scene, token: &str) -> String {
    scene.rancher.token(token).filter(|token| token.live).expect("a live token").user
}

#[track_caller]
fn assert_none_outlives_an_hour(rancher: &Rancher) {
    assert!(!rancher.live_tokens().is_empty());
    for token in rancher.live_tokens() {
        let life = rancher.remaining_life(&token.name);
        assert!(life <= HOUR, "{} ({}) has {life:?} left", token.name, token.description);
    }
}

#[track_caller]
pub fn assert_not_under(folder: &Path, secrets: &[String]) {
    let files = files_under(folder);
    assert!(!files.is_empty(), "there is nothing to search in {}", folder.display());
    for file in files {
        let bytes = fs::read(&file).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        assert!(!secrets.iter().any(|it| text.contains(it)), "a secret is in {}", file.display());
    }
}

/// The fenced blocks of one language in a page of the manual, addressed to `rancher`.
pub fn examples(page: &str, language: &str, rancher: &Rancher) -> Vec<String> {
    let blocks = page.split("```").skip(1).step_by(2);
    let blocks = blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    blocks.map(|block| block.replace("rancher.example.com", &rancher.host())).collect()
}

pub const CI_PAGE: &str = include_str!("../../docs/ci.md");

#[track_caller]
pub fn shell_example(page: &str, with: &str, rancher: &Rancher) -> String {
    let found = examples(page, "sh", rancher).into_iter().find(|block| block.contains(with));
    found.expect("an example in the manual")
}
