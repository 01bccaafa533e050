//! `Kubeconfig::load_current_user` finds the user that loading the whole file finds.

use super::*;

const CLUSTERS: &str = "clusters:\n- name: c\n  cluster: {server: 'https://c.test'}\n";

fn token(files: &FileList) -> Option<String> {
    Some(Kubeconfig::load_current_user(files).unwrap()?.token?.expose().to_owned())
}

#[test]
fn every_way_to_write_the_entries_gives_the_same_user() {
    let plain = "contexts:\n- name: ab\n  context: {cluster: c, user: u2}\n\
        # A comment\n\n- context:\n    cluster: c\n    user: u\n  name: a\ncurrent-context: a\n\
        users:\n- name: u2\n  user: {token: wrong}\n-\n  name: u\n  user:\n    token: right\n";
    let indented = "contexts:\n  - name: a\n    context: {cluster: c, user: u}\ncurrent-context: a\n\
        users:\n  - name: x\n    user:\n      as-groups:\n      - u\n  - name: u\n    user: {token: right}\n";
    let aliased = "current-context: a\ncontexts:\n- name: a\n  context: {cluster: c, user: z}\n\
        users:\n- name: x\n  user: &shared {token: right}\n- name: z\n  user: *shared\n";
    let escaped = "current-context: zz\ncontexts:\n- name: \"\\x7az\"\n  context:\n    \
        cluster: c\n    user: it's mine\nusers:\n- name: 'it''s\n    mine'\n  user: {token: right}\n";
    let flow = "current-context: a\ncontexts: [{name: a, context: {cluster: c, user: u}}]\n\
        users: # people\n- {name: u, user: {token: right}}\n";
    for text in [plain, indented, aliased, escaped, flow] {
        for ending in ["\n", "\r\n", "\r"] {
            let scratch = Scratch::new(format!("{CLUSTERS}{text}").replace('\n', ending));
            let whole = scratch.load();
            let expected = whole.resolve(None).unwrap().user.unwrap().token.as_ref().unwrap();
            assert_eq!(expected.expose(), "right", "{text}");
            assert_eq!(token(&scratch.files).as_deref(), Some("right"), "{text}");
            let current = Kubeconfig::load_current_context(&scratch.files).unwrap();
            let resolved = current.resolve(None).unwrap();
            assert_eq!(resolved.cluster.server, "https://c.test", "{text}");
            assert_eq!(resolved.user.unwrap().token.as_ref().unwrap().expose(), "right", "{text}");
        }
    }
    assert_eq!(token(&Scratch::new(SAMPLE).files).as_deref(), Some("old-s3cret"));
}

#[test]
fn other_entries_are_not_parsed() {
    let scratch = Scratch::new(SAMPLE.replace("command: rancher", "command: [rancher"));
    assert!(Kubeconfig::load(&scratch.files).is_err());
    assert_eq!(token(&scratch.files).as_deref(), Some("old-s3cret"));
}

#[test]
fn the_first_file_that_defines_a_name_wins() {
    let (first, second) =
        (Scratch::new("users:\n- name: 生產\n  user: {token: first}\n"), Scratch::new(SAMPLE));
    let list = std::env::join_paths([&first.path, &second.path]).unwrap();
    let files = FileList::new(Some(&list), None, first.folder.path()).unwrap();
    assert_eq!(token(&files).as_deref(), Some("first"));
    assert_eq!(token(&first.files), None);
}
