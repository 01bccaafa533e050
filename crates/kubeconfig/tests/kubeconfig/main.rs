//! The library through its public interface, on real files.

mod current_user;
mod editing;
mod files;
mod forms;
mod properties;
mod reading;

use std::fs;
use std::path::PathBuf;

use kubecred_kubeconfig::{FileList, Kubeconfig, Section, Transaction};
use serde_json::json;
use tempfile::TempDir;

const SAMPLE: &str = r#"# Work clusters
apiVersion: v1
kind: Config
clusters:
- name: prod # the big one
  cluster:
    server: https://prod.example.test
    certificate-authority-data: "LS0tLS1CRUdJ\
      TiBDQS0tLS0t"

users:
# issued in March
- name: "生產"
  user:
    token: 'old-s3cret'   # ask the platform team
    x-unknown: [1, two]
- name: other
  user:
    exec:
      command: rancher  # from Homebrew
      args:
      - token
      - --user=other

contexts:
- name: prod
  context: {cluster: prod, user: 生產}
current-context: prod
"#;

/// A kubeconfig file in a folder of its own.
struct Scratch {
    folder: TempDir,
    path: PathBuf,
    files: FileList,
}

impl Scratch {
    fn new(content: impl AsRef<[u8]>) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("config");
        fs::write(&path, content).unwrap();
        Self { files: FileList::single(&path, folder.path()), folder, path }
    }

    fn edit<T>(&self, change: impl FnOnce(&mut Transaction) -> T) -> T {
        let mut transaction = Transaction::begin(&self.files).unwrap();
        let result = change(&mut transaction);
        transaction.commit().unwrap();
        result
    }

    fn load(&self) -> Kubeconfig {
        Kubeconfig::load(&self.files).unwrap()
    }

    fn text(&self) -> String {
        fs::read_to_string(&self.path).unwrap()
    }

    fn file_count(&self) -> usize {
        fs::read_dir(self.folder.path()).unwrap().count()
    }
}

fn token_to_exec(transaction: &mut Transaction, user: &str) {
    transaction.remove_field(Section::Users, user, &["token"]).unwrap();
    let exec = json!({"command": "plugin", "args": ["no"]});
    transaction.set_field(Section::Users, user, &["exec"], exec).unwrap();
}

fn add_user(transaction: &mut Transaction, name: &str) {
    transaction.add(Section::Users, name, json!({"token": "t"})).unwrap();
}
