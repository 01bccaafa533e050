//! The caller's settings that apply when a stored login is used.

use std::sync::Arc;

use kubecred_api::http::{NetworkConfig, Route};
use kubecred_protocol::{Invocation, Secret, variables};

/// Each renewal of a login stores the caller's routes too, so the list needs a limit.
const MAX_STORED_ROUTES: usize = 3;
/// The most characters that a variable adds to a job's id.
const MAX_JOB_ID_PART: usize = 64;

/// What the latest caller adds to a stored login. It is kept in memory only.
#[derive(Clone, Default)]
pub struct CallerSettings {
    pub network: NetworkConfig,
    /// Finds the `proxy-url`s of a caller whose client did not pass one.
    pub proxy_lookup: Option<Arc<dyn FindProxyUrls>>,
    /// A secret that the caller sends with each call, such as a job's API key or a client secret.
    pub secret: Option<Secret>,
    /// Whether a stored direct connection is tried although this caller names a proxy.
    pub tries_every_stored_route: bool,
    /// The caller's CI system and job, such as `gitlab:4711`.
    pub job: Option<String>,
}

/// Looks up `proxy-url`s in a kubeconfig. That reads files, so a warm call never does it.
pub trait FindProxyUrls: Send + Sync {
    /// The distinct `proxy-url`s of the clusters at the login's server, the likeliest first. `None`
    /// stands for clusters that have none. Empty if no cluster has one.
    fn proxy_urls(&self) -> Vec<Option<Secret>>;
}

impl CallerSettings {
    /// The settings that an invocation's variables give.
    pub fn of(invocation: &Invocation) -> Self {
        Self { network: network_config(invocation), job: ci_job(invocation), ..Self::default() }
    }

    /// These settings for renewing or revoking a login. One call from a shell with a wrong proxy
    /// must prevent neither, so every stored route follows the caller's.
    pub fn with_stored_routes(&self) -> Self {
        Self { tries_every_stored_route: true, ..self.clone() }
    }

    /// A login's stored settings with the ordered list of routes to try: this caller's, then the
    /// stored ones. The CA settings stay, because a later caller must not change what a login trusts.
    pub fn apply_to(&self, stored: NetworkConfig) -> NetworkConfig {
        let own = &self.network.route;
        let urls = self.proxy_lookup.iter().flat_map(|lookup| lookup.proxy_urls());
        let mut routes: Vec<_> =
            urls.map(|url| url.map_or_else(|| own.clone(), Route::through)).collect();
        // The last stored route is the oldest, which the newer ones must not push out.
        let kept = stored.routes().take(MAX_STORED_ROUTES).chain(stored.routes().last()).cloned();
        if !routes.is_empty() {
            // With `--kubeconfig`, the client may use another file than the one that was searched.
            routes.extend(kept);
        } else if own.proxy.is_some() {
            // A caller that names a proxy gets no lease by a direct connection.
            routes.push(own.clone());
            routes.extend(
                kept.filter(|route| route.proxy.is_some() || self.tries_every_stored_route),
            );
        } else {
            // Try the stored proxy, which a cron job needs although it lacks the variables. Then
            // connect directly, as a laptop that has left the office must.
            routes.extend(kept);
            routes.push(Route::default());
        }
        stored.with_routes(routes)
    }
}

/// The proxy and system CA variables of an invocation.
pub fn network_config(invocation: &Invocation) -> NetworkConfig {
    let path =
        |name| Some(invocation.path(invocation.variable(name)?).to_string_lossy().into_owned());
    let route = invocation.first_variable(&variables::PROXY).map(|proxy| Route {
        proxy: Some(proxy.into()),
        no_proxy: invocation.first_variable(&variables::NO_PROXY).map(str::to_owned),
        skips_loopback: invocation.first_variable(&variables::HTTPS_PROXY).is_some(),
    });
    NetworkConfig {
        route: route.unwrap_or_default(),
        fallbacks: Vec::new(),
        cert_file: path(variables::CERT_FILE),
        cert_dir: path(variables::CERT_DIR),
    }
}

/// The caller's CI system and job, such as `gitlab:4711`, for a token's description. It has no
/// space, comma or control character. A long value keeps its end, where Jenkins puts the number.
fn ci_job(invocation: &Invocation) -> Option<String> {
    let (system, names) =
        variables::CI_JOBS.iter().find(|(_, names)| invocation.variable(names[0]).is_some())?;
    let clean = |value: &str| -> String {
        let excess = value.chars().count().saturating_sub(MAX_JOB_ID_PART);
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-.".contains(letter);
        let letters = value.chars().skip(excess);
        letters.map(|letter| if is_plain(letter) { letter } else { '_' }).collect()
    };
    let parts: Vec<_> =
        names.iter().filter_map(|name| invocation.variable(name)).map(clean).collect();
    Some(format!("{system}:{}", parts.join("/")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn caller(proxy: &str) -> CallerSettings {
        let network = NetworkConfig::default().with_routes([Route::through(proxy.into())]);
        CallerSettings { network, ..CallerSettings::default() }
    }

    fn names(network: &NetworkConfig) -> Vec<&str> {
        network
            .routes()
            .map(|route| route.proxy.as_ref().map_or("direct", Secret::expose))
            .collect()
    }

    fn job_of(variables: &[(&str, &str)]) -> Option<String> {
        let variables = variables.iter().map(|&(name, value)| (name.into(), value.into()));
        ci_job(&Invocation { variables: variables.collect(), ..Invocation::default() })
    }

    #[test]
    fn each_ci_system_names_its_job() {
        for (name, job) in [
            ("GITHUB_RUN_ID", "github:7"),
            ("CI_JOB_ID", "gitlab:7"),
            ("BUILD_BUILDID", "azure:7"),
            ("CIRCLE_WORKFLOW_JOB_ID", "circleci:7"),
            ("BUILDKITE_JOB_ID", "buildkite:7"),
        ] {
            assert_eq!(job_of(&[(name, "7"), ("BUILD_TAG", "v1")]).unwrap(), job);
        }
        assert_eq!(job_of(&[("BUILD_TAG", "jenkins-app-7")]).unwrap(), "jenkins:jenkins-app-7");
        assert_eq!(job_of(&[("GITHUB_JOB", "deploy"), ("CI_JOB_ID", "")]), None);
    }

    #[test]
    fn a_job_id_is_short_and_cannot_add_a_field_to_a_description() {
        assert_eq!(job_of(&[("CI_JOB_ID", "1, chain x\x1b")]).unwrap(), "gitlab:1__chain_x_");
        let long = "é".repeat(5000) + "-7";
        let expected = format!("jenkins:{}-7", "_".repeat(MAX_JOB_ID_PART - 2));
        assert_eq!(job_of(&[("BUILD_TAG", &long)]).unwrap(), expected);
    }

    #[test]
    fn only_renewal_and_revocation_go_on_from_a_callers_proxy_to_a_direct_connection() {
        let direct = NetworkConfig::default;
        assert_eq!(names(&caller("a").apply_to(direct())), ["a"]);
        assert_eq!(names(&caller("a").with_stored_routes().apply_to(direct())), ["a", "direct"]);
    }

    #[test]
    fn renewals_with_other_proxies_keep_the_list_short_and_the_first_route_in_it() {
        let mut stored = caller("first").network;
        for proxy in ["a", "b", "c", "d", "e", "f"] {
            stored = caller(proxy).with_stored_routes().apply_to(stored);
        }
        assert_eq!(names(&stored), ["f", "e", "d", "c", "first"]);
    }
}
