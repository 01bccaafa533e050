//! A complete source, `kubecred file --path FILE`, which serves the token that a file holds.
//! It shows how to add a source.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use clap::{ArgMatches, Args, Command};
use kubecred_api::http::HttpPool;
use kubecred_protocol::{
    Credential, Details, Invocation, Issued, Key, Label, Lease, Result, Timestamp,
};
use kubecred_sources::{
    CommonFlags, CredentialRequest, IssueLease, IssueMethod, ParentCredentials, ParseContext,
    Source, Sources, TaskContext, input, parse_flags, token_id,
};

struct FileSource;

#[derive(Args)]
struct FileFlags {
    /// The file that holds the token
    #[arg(long)]
    path: PathBuf,
}

impl Source for FileSource {
    fn name(&self) -> &'static str {
        "file"
    }

    fn define_command(&self, command: Command) -> Command {
        FileFlags::augment_args(command).about("Print the token that a file holds")
    }

    fn parse(
        &self,
        arguments: &ArgMatches,
        common: &CommonFlags,
        context: &ParseContext<'_>,
    ) -> Result<CredentialRequest> {
        let path = context.invocation.path(parse_flags::<FileFlags>(arguments)?.path);
        let (name, ttl) = (path.display().to_string(), common.requested_ttl()?);
        // Calls with the same key share a lease, so it covers everything that decides the token.
        let key = Key::builder("file").part(&name).part(ttl.as_secs().to_le_bytes()).finish();
        let label = Label { source: self.name().into(), server: name, ..Label::default() };
        let method = IssueMethod::InDaemon(Arc::new(TokenFile { path, ttl }));
        Ok(CredentialRequest::new(key, label, method))
    }
}

struct TokenFile {
    path: PathBuf,
    ttl: Duration,
}

#[async_trait]
impl IssueLease for TokenFile {
    /// The daemon calls this for the first request, and whenever the lease is due for renewal.
    async fn issue(&self, _context: &TaskContext) -> Result<Issued> {
        let text = input::read_file(&self.path, "the token file")?;
        let (token, now) = (input::one_line(&text, "the token file")?, Timestamp::now());
        Ok(Issued::from(Lease {
            id: token_id(token.expose()),
            credential: Credential::bearer(token),
            issued_at: now,
            expires_at: now + self.ttl,
            details: Details::new(),
            note: None,
        }))
    }
}

#[tokio::test]
async fn the_example_source_issues_the_token_in_its_file() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("token"), "s3cret\n").unwrap();
    let sources = Sources::from_list(vec![Box::new(FileSource)]);
    let invocation = Invocation {
        arguments: ["file", "--path=token", "--ttl=10m"].map(Into::into).into(),
        directory: folder.path().to_str().map(str::to_owned),
        ..Invocation::default()
    };

    let request = sources.parse(&invocation).unwrap();
    let IssueMethod::InDaemon(token_file) = request.issue_method else {
        panic!("not in the daemon")
    };
    let lease = token_file.issue(&task_context(sources.http)).await.unwrap().lease.unwrap();

    assert_eq!(lease.credential, Credential::bearer("s3cret".into()));
    assert_eq!(lease.expires_at.since(lease.issued_at), Duration::from_mins(10));
}

/// What the daemon passes for a request that has no login and no parent.
fn task_context(http: HttpPool) -> TaskContext {
    struct NoParents;

    #[async_trait]
    impl ParentCredentials for NoParents {
        async fn credential(&self, _parent: &Invocation) -> Result<Credential> {
            unreachable!("the example source has no parent")
        }
    }

    TaskContext {
        http,
        caller: None,
        login: None,
        chain_id: String::new(),
        login_ends_at: None,
        old_lease_until: None,
        is_job_daemon: false,
        parents: Arc::new(NoParents),
        revocations: Arc::new(NoRevocations),
    }
}

struct NoRevocations;

impl kubecred_sources::RevocationQueue for NoRevocations {
    fn add(&self, _: kubecred_protocol::NewRevocation) {
        unreachable!("this source discards no token");
    }
}
