//! Writing an export's files, and writing them again when they change or are deleted.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use kubecred_protocol::{Credential, Error, ExportedLease, Result};

use super::contexts::Export;
use super::files::{File, KUBECONFIG_FILE, context_files, folder_files};
use super::reporter::{Reporter, warn};

/// Where an export's files go.
pub trait Destination: Send {
    /// Creates or atomically replaces each file, in order.
    fn write(&mut self, files: &[&File]) -> Result<()>;

    /// Changes the kubeconfig as [`with_tokens`](super::files::with_tokens) does.
    fn copy_tokens_to_kubeconfig(&mut self, token_files: &[File]) -> Result<()>;

    /// Whether a file that was written is known to have been deleted since.
    fn is_deleted(&self, file: &File) -> bool;
}

/// The result of one call for the context at this index.
pub type Update = (usize, Result<ExportedLease>);

pub struct Writer {
    export: Arc<Export>,
    destination: Box<dyn Destination>,
    credentials: Vec<Credential>,
    /// By name.
    written: HashMap<String, File>,
    /// The messages of the last write's failures, which have been reported.
    write_failures: BTreeSet<String>,
    reporter: Reporter,
}

impl Writer {
    /// Writes the files with these leases, of which there is one for each context.
    pub fn start(
        export: &Arc<Export>,
        leases: &[&ExportedLease],
        mut destination: Box<dyn Destination>,
    ) -> Result<Self> {
        let credentials: Vec<_> = leases.iter().map(|it| it.lease.credential.clone()).collect();
        let files = folder_files(export, &credentials);
        destination.write(&files.iter().collect::<Vec<_>>())?;
        let mut reporter = Reporter::new(export);
        for (index, lease) in leases.iter().enumerate() {
            reporter.report_lease(index, lease);
        }
        Ok(Self {
            export: export.clone(),
            destination,
            credentials,
            written: files.into_iter().map(|file| (file.name.clone(), file)).collect(),
            write_failures: BTreeSet::new(),
            reporter,
        })
    }

    /// After a failure a context keeps its last credential.
    pub fn apply(&mut self, updates: &[Update]) {
        let mut changed = BTreeSet::new();
        for (index, result) in updates {
            if let Ok(exported) = result
                && self.credentials[*index] != exported.lease.credential
            {
                self.credentials[*index] = exported.lease.credential.clone();
                changed.insert(*index);
            }
        }
        let files = if self.forget_deleted_files() || !self.write_failures.is_empty() {
            folder_files(&self.export, &self.credentials)
        } else {
            let files_of = |index| context_files(&self.export, index, &self.credentials[index]);
            changed.into_iter().flat_map(files_of).collect()
        };
        let failures = self.write_changed(files);
        self.report_write_failures(failures);
        for (index, result) in updates {
            match result {
                Ok(exported) => self.reporter.report_lease(*index, exported),
                Err(error) => self.reporter.report_failure(*index, error),
            }
        }
    }

    /// Makes the next write include the files that were deleted, as by a cleaner of `/tmp`. Returns
    /// whether there are any.
    fn forget_deleted_files(&mut self) -> bool {
        let count = self.written.len();
        self.written.retain(|_, file| !self.destination.is_deleted(file));
        self.written.len() < count
    }

    /// Returns the failures. A file that cannot be written, such as one that the user has edited,
    /// delays no other file.
    fn write_changed(&mut self, mut files: Vec<File>) -> Vec<Error> {
        files.retain(|file| !self.is_current(file));
        let (mut failures, mut tokens) = (Vec::new(), Vec::new());
        for file in files {
            match self.destination.write(&[&file]) {
                Ok(()) if file.is_token() => tokens.push(file),
                Ok(()) => self.record(file),
                Err(error) => failures.push(error),
            }
        }
        if !tokens.is_empty() {
            match self.destination.copy_tokens_to_kubeconfig(&tokens) {
                Ok(()) => tokens.into_iter().for_each(|file| self.record(file)),
                Err(error) => failures.push(error),
            }
        }
        failures
    }

    /// Replacing the kubeconfig would undo the user's edits, so only its tokens are changed.
    fn is_current(&self, file: &File) -> bool {
        let written = self.written.get(&file.name);
        written.is_some_and(|it| file.name == KUBECONFIG_FILE || it.contents == file.contents)
    }

    fn record(&mut self, file: File) {
        self.written.insert(file.name.clone(), file);
    }

    fn report_write_failures(&mut self, failures: Vec<Error>) {
        let reported = std::mem::take(&mut self.write_failures);
        for error in failures {
            let is_repeat = !self.write_failures.insert(error.message.clone());
            if !is_repeat && !reported.contains(&error.message) {
                warn(&error);
            }
        }
    }
}
