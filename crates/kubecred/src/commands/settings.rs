//! `settings`: a Rancher server's token settings, and what they mean for this login.

use kubecred_api::rancher::settings::{
    self, DEFAULT_TTL, GENERATE_TOKEN, KUBECONFIG_MAX_TTL, KUBECONFIG_TTL, MAX_TTL, SESSION_TTL,
    Setting,
};
use kubecred_protocol::requests::GetStatus;
use kubecred_protocol::{LoginStatus, Result};
use kubecred_sources::rancher::GetSettings;
use serde_json::{Value, json};

use crate::client::{self, LoginSelector};
use crate::output::{self, Format, duration, line};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubecred settings rancher.example.com")]
pub struct Arguments {
    /// The same as --server
    #[arg(conflicts_with = "server")]
    host: Option<String>,
    #[command(flatten)]
    selector: LoginSelector,
    #[command(flatten)]
    format: Format,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let login = arguments.selector.resolve_or_current(arguments.host.as_deref())?;
    let settings = login.query(GetSettings)?;
    let status = client::send(GetStatus)?;
    let login = login.find_in(&status);
    let rows = settings::ALL.into_iter().filter_map(|name| {
        let setting = settings.iter().find(|setting| setting.id == name);
        // Most servers lack these two, so their absence is not worth a row.
        let is_shown = setting.is_some() || ![DEFAULT_TTL, KUBECONFIG_MAX_TTL].contains(&name);
        let meaning = setting.map_or("this Rancher does not have it".into(), meaning);
        is_shown.then_some((name, setting, meaning))
    });
    if arguments.format.is_json() {
        let rows = rows.map(|(name, setting, meaning)| {
            let (value, default) = setting.map(|it| (&it.value, &it.default)).unzip();
            json!({"name": name, "value": value, "default": default, "meaning": meaning})
        });
        return output::json(&json!({
            "settings": rows.collect::<Value>(),
            "login_ends_at": login.and_then(|login| login.ends_at).map(output::json_time),
            "login_rolls": login.is_some_and(|login| login.rolling),
        }));
    }
    let rows = rows.map(|(name, setting, meaning)| {
        [name.into(), setting.map_or("-".into(), |it| it.value.clone()), meaning]
    });
    output::table(["SETTING", "VALUE", "MEANING"], rows)?;
    line("")?;
    login.map_or(Ok(()), |login| line(&describe_end(login)))
}

fn meaning(setting: &Setting) -> String {
    let (limited, unlimited) = match setting.id.as_str() {
        GENERATE_TOKEN if setting.value == "false" => {
            return "downloaded kubeconfigs run `rancher token`".into();
        }
        GENERATE_TOKEN => return "downloaded kubeconfigs hold a token".into(),
        _ if !setting.is_in_minutes() => return "unknown: this is not a number of minutes".into(),
        KUBECONFIG_TTL | KUBECONFIG_MAX_TTL => (
            "a login's first token, and any token for kubectl, lasts at most",
            "sets no limit on kubecred's tokens",
        ),
        DEFAULT_TTL => (
            "a key made with no expiry, and any token for kubectl, lasts at most",
            "sets no limit on kubecred's tokens",
        ),
        MAX_TTL => ("any token lasts at most", "tokens may last for ever"),
        SESSION_TTL => ("a rolling login ends after", "a rolling login has no fixed end"),
        _ => ("a rolling login ends if unused for", "a rolling login may go unused"),
    };
    setting.limit().map_or(unlimited.into(), |limit| format!("{limited} {}", duration(limit)))
}

/// Says when the user will have to log in again.
fn describe_end(login: &LoginStatus) -> String {
    let Some(end) = login.ends_at else {
        return "Your login has no end that kubecred knows of.".into();
    };
    let again = format!("will log in again on {} ({})", output::date(end), output::relative(end));
    if login.rolling {
        format!(
            "You have a rolling login: kubecred renews its token in the background. \
             If you stop using it now, you {again}."
        )
    } else {
        format!("You {again}.")
    }
}
