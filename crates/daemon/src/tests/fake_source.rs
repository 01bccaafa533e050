//! A source whose operations only record that they were called. `fake ACCOUNT [CLUSTER]` needs
//! an interactive login; with `--plugin`, its lease comes from the caller instead.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use clap::{Arg, ArgAction, ArgMatches};
use kubecred_protocol::{
    Credential, Details, Error, Issued, Key, Label, Lease, Login, Result, Revocation,
    RevocationAttempt, Timestamp,
};
use kubecred_sources::{
    CommonFlags, CredentialRequest, InteractiveLogin, IssueLease, IssueMethod, LoginMethod,
    ParseContext, RevokeLogin, Source, TaskContext, network_config,
};

#[derive(Clone, Default)]
pub struct FakeSource(Arc<Mutex<Server>>);

#[derive(Default)]
struct Server {
    calls: Vec<String>,
    next_error: Option<Error>,
}

pub fn label(account: &str) -> Label {
    Label {
        source: "fake".into(),
        server: "fake.test".into(),
        account: account.into(),
        ..Label::default()
    }
}

pub fn login_key(account: &str) -> Key {
    Key::builder("fake login").part(account).finish()
}

pub fn login(id: &str) -> Login {
    Login {
        source_data: "{}".into(),
        id: id.into(),
        identity: "ann".into(),
        trust: "system".into(),
        issued_at: Timestamp::now(),
        expires_at: None,
        renewal: None,
        replacement: None,
        details: Details::new(),
        note: None,
    }
}

pub fn lease(token: &str, lifetime: Duration) -> Lease {
    let (credential, issued_at) = (Credential::bearer(token.into()), Timestamp::now());
    let expires_at = issued_at + lifetime;
    Lease {
        credential,
        id: token.into(),
        issued_at,
        expires_at,
        details: Details::new(),
        note: None,
    }
}

fn describe_caller(context: &TaskContext) -> String {
    let proxy = context.caller.as_ref().and_then(|caller| caller.network.route.proxy.as_ref());
    let through = proxy.map(|proxy| format!(" through {}", proxy.expose()));
    let secret = context.caller_secret().map(|secret| format!(" using {}", secret.expose()));
    let has_fallback = context.caller.as_ref().is_some_and(|it| it.tries_every_stored_route);
    let fallback = (proxy.is_some() && has_fallback).then(|| " or the stored routes".to_owned());
    through.into_iter().chain(fallback).chain(secret).collect()
}

impl FakeSource {
    pub fn calls(&self) -> Vec<String> {
        self.0.lock().unwrap().calls.clone()
    }

    pub fn fail_next(&self, error: Error) {
        self.0.lock().unwrap().next_error = Some(error);
    }

    fn record(&self, call: String) -> Result<()> {
        let mut server = self.0.lock().unwrap();
        server.calls.push(call);
        server.next_error.take().map_or(Ok(()), Err)
    }
}

impl Source for FakeSource {
    fn name(&self) -> &'static str {
        "fake"
    }

    fn define_command(&self, command: clap::Command) -> clap::Command {
        let plugin = Arg::new("plugin").long("plugin").action(ArgAction::SetTrue);
        command.arg(Arg::new("account").required(true)).arg(Arg::new("cluster")).arg(plugin)
    }

    fn parse(
        &self,
        arguments: &ArgMatches,
        _: &CommonFlags,
        context: &ParseContext<'_>,
    ) -> Result<CredentialRequest> {
        let account: &String = arguments.get_one("account").unwrap();
        let cluster: Option<&String> = arguments.get_one("cluster");
        let key = Key::builder("fake lease").part(account).optional_part(cluster).finish();
        let this = Arc::new(self.clone());
        if arguments.get_flag("plugin") {
            return Ok(CredentialRequest::new(
                key,
                label(account),
                IssueMethod::InCaller(Arc::default()),
            ));
        }
        let mut request =
            CredentialRequest::new(key, label(account), IssueMethod::InDaemon(this.clone()));
        request.caller.network = network_config(context.invocation);
        request.caller.secret = context.invocation.variable("SECRET").map(Into::into);
        Ok(request.with_login(login_key(account), LoginMethod::Interactive(this)))
    }

    fn login_revoker(&self) -> Option<&dyn RevokeLogin> {
        Some(self)
    }

    fn clear_caches(&self) {
        self.record("clear caches".into()).unwrap();
    }
}

#[async_trait]
impl IssueLease for FakeSource {
    async fn issue(&self, context: &TaskContext) -> Result<Issued> {
        let id = &context.login()?.id;
        self.record(format!("issue with {id}{}", describe_caller(context)))?;
        Ok(lease(&format!("lease-of-{id}"), Duration::from_hours(1)).into())
    }
}

#[async_trait]
impl RevokeLogin for FakeSource {
    async fn revoke(&self, context: &TaskContext, _: &mut RevocationAttempt) -> Result<Revocation> {
        self.record(format!("revoke {}{}", context.login()?.id, describe_caller(context)))?;
        Ok(Revocation::Revoked(1))
    }
}

impl InteractiveLogin for FakeSource {
    fn login_arguments(&self) -> Vec<String> {
        vec!["fake".into()]
    }

    fn to_json(&self) -> kubecred_protocol::Secret {
        "null".into()
    }
}
