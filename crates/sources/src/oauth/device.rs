//! The device-code grant (RFC 8628).

use std::time::Duration;

use kubecred_protocol::{Kind, Moment, Problem};
use serde_json::Value;
use url::Url;

use super::{Client, Grant, Visit, error_code, refusal, seconds, secure_url};

const GRANT_TYPE: &str = "urn:ietf:params:oauth:grant-type:device_code";
/// The RFC's default interval, and what it adds at each `slow_down`.
const STEP: Duration = Duration::from_secs(5);

impl Client {
    pub async fn by_device_code(
        &self,
        endpoint: &Url,
        parameters: &[(&str, &str)],
        visit: &Visit<'_>,
    ) -> Result<Grant, Problem> {
        let form = [&[("client_id", self.id.as_str())], parameters].concat();
        let (response, asked_at) = self.post(endpoint, &form).await?;
        let offer: Value = response.json().map_err(|_| refusal(&response))?;
        // The last is Google's spelling.
        let pages = ["verification_uri_complete", "verification_uri", "verification_url"];
        let page = pages.iter().find_map(|name| secure_url(&offer[name]));
        let (Some(page), Some(device_code), Some(user_code)) =
            (page, offer["device_code"].as_str(), offer["user_code"].as_str())
        else {
            return Err(refusal(&response));
        };
        visit.show("in a browser, on any machine", &page);
        visit.person.tell(&format!("The code to enter or confirm there is {user_code}"));
        let _spinner = visit.person.wait("Waiting for the browser");

        let life = seconds(&offer["expires_in"]).unwrap_or(Duration::MAX);
        let deadline = asked_at + life.min(visit.patience);
        let mut interval = seconds(&offer["interval"]).unwrap_or(STEP).max(Duration::from_secs(1));
        let form = [("grant_type", GRANT_TYPE), ("device_code", device_code)];
        while Moment::now() + interval <= deadline {
            tokio::time::sleep(interval).await;
            let result = match self.post(&self.token_url, &form).await {
                Ok((response, asked_at)) => match error_code(&response).as_deref() {
                    Some("authorization_pending") => continue,
                    Some("slow_down") => Err(Problem::passing("slow down")),
                    Some("expired_token") => break,
                    _ => Grant::read(&response, asked_at),
                },
                Err(problem) => Err(problem),
            };
            match result {
                Err(Problem { kind: Kind::Throttled(seconds), .. }) => {
                    interval = interval.max(Duration::from_secs(seconds));
                }
                Err(problem) if problem.is_passing() => interval += STEP,
                result => return result,
            }
        }
        Err(visit.unfinished())
    }
}
