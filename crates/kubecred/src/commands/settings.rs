//! `settings`: a Rancher server's token settings, and what they mean for this login.

use kubecred_protocol::{Ask, LoginStatus, Problem, Status};
use kubecred_sources::rancher::Question;
use kubecred_sources::rancher::settings::{
    GENERATE_TOKEN, KUBECONFIG_TTL, MAX_TTL, SESSION_IDLE, SESSION_TTL, Setting,
};
use serde_json::{Value, json};

use crate::client::{self, Target};
use crate::output::{self, Format, line, span};

#[derive(clap::Args)]
pub struct Arguments {
    /// The same as --server
    #[arg(conflicts_with = "server")]
    host: Option<String>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    format: Format,
}

pub fn run(arguments: &Arguments) -> Result<(), Problem> {
    let login = arguments.target.resolve(arguments.host.as_deref())?;
    let settings: Vec<Setting> = login.ask(&Question::Settings)?;
    let status: Status = client::ask(Ask::Status)?;
    let login = login.find(&status);
    let rows = [KUBECONFIG_TTL, MAX_TTL, SESSION_TTL, SESSION_IDLE, GENERATE_TOKEN].map(|name| {
        let setting = settings.iter().find(|setting| setting.id == name);
        (name, setting, setting.map_or("this Rancher does not have it".into(), meaning))
    });
    if arguments.format.is_json() {
        let rows = rows.iter().map(|(name, setting, meaning)| {
            let (value, default) = setting.map(|it| (&it.value, &it.default)).unzip();
            json!({"name": name, "value": value, "default": default, "meaning": meaning})
        });
        return output::json(&json!({
            "settings": rows.collect::<Value>(),
            "login_ends_at": login.and_then(|login| login.ends_at).map(output::timestamp),
            "login_rolls": login.is_some_and(|login| login.rolling),
        }));
    }
    let rows = rows.map(|(name, setting, meaning)| {
        [name.into(), setting.map_or("-".into(), |it| it.value.clone()), meaning]
    });
    output::table(["SETTING", "VALUE", "MEANING"], rows)?;
    line("")?;
    login.map_or(Ok(()), |login| line(&consequence(login)))
}

fn meaning(setting: &Setting) -> String {
    let (limited, unlimited) = match setting.id.as_str() {
        GENERATE_TOKEN if setting.value == "false" => {
            return "downloaded kubeconfigs run `rancher token`".into();
        }
        GENERATE_TOKEN => return "downloaded kubeconfigs hold a token".into(),
        KUBECONFIG_TTL => (
            "a login's first token, and any lease, lasts at most",
            "sets no limit on logins or leases",
        ),
        MAX_TTL => ("any token lasts at most", "tokens may last for ever"),
        SESSION_TTL => ("a rolling login ends after", "a rolling login has no fixed end"),
        _ => ("a rolling login ends if unused for", "a rolling login may go unused"),
    };
    setting.limit().map_or(unlimited.into(), |limit| format!("{limited} {}", span(limit)))
}

fn consequence(login: &LoginStatus) -> String {
    let Some(end) = login.ends_at else {
        return "Your login has no end that kubecred knows of.".into();
    };
    let again = format!("will log in again on {} ({})", output::date(end), output::relative(end));
    if login.rolling {
        format!(
            "Your login rolls: kubecred replaces its token in the background. If you stop using it now, you {again}."
        )
    } else {
        format!("You {again}.")
    }
}
