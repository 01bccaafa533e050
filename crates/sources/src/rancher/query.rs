//! What commands may ask of a login. None of it gives a secret away.

use kubecred_protocol::Problem;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::held::Held;
use super::{Cluster, TokenRecord, is_token_id};
use crate::Work;
use crate::http::Trust;

/// Each variant names its answer.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    /// A list of [`Setting`](super::settings::Setting).
    Settings,
    /// [`ClusterList`].
    Clusters,
    /// A list of [`Endpoint`](super::Endpoint), for a cluster's id.
    Endpoints(String),
    /// [`TokenList`].
    Tokens,
    /// How many of these tokens there were to delete.
    Delete(Vec<String>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ClusterList {
    pub clusters: Vec<Cluster>,
    /// What the login trusts, and so what a context for this server should.
    pub trust: Trust,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TokenList {
    pub tokens: Vec<TokenRecord>,
    /// The id of the login's own token.
    pub login: String,
    /// For [`TokenRecord::is_of_chain`].
    pub chain: String,
}

pub async fn answer(work: &Work, question: Value) -> Result<Value, Problem> {
    let question =
        serde_json::from_value(question).map_err(|it| Problem::lasting(it.to_string()))?;
    let ((held, api), login) = (Held::open(work)?, work.login()?);
    if let Some(cluster) = held.only_cluster {
        return Err(Problem::lasting(format!("the API key works only inside cluster {cluster}"))
            .hint(format!(
                "log in to {} with a password or a key that has no scope",
                held.server
            )));
    }
    Ok(match question {
        Question::Settings => json!(api.settings().await?),
        Question::Clusters => {
            json!(ClusterList { clusters: api.clusters().await?, trust: api.route.trust })
        }
        Question::Endpoints(id) => json!(api.endpoints(&id).await?),
        Question::Tokens => json!(TokenList {
            tokens: api.list_tokens(&login.identity).await?,
            login: login.id.clone(),
            chain: work.chain.clone(),
        }),
        Question::Delete(ids) if ids.iter().all(|id| is_token_id(id)) => {
            json!(api.delete_tokens(ids).await?)
        }
        Question::Delete(_) => return Err(Problem::lasting("that is not a token's name")),
    })
}
