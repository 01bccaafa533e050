//! A long-running kube-rs client: for each line of input, it prints who the cluster says it is.

use std::io::{self, Write};

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::PostParams;
use kube::{Api, Client};

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let reviews: Api<SelfSubjectReview> = Api::all(Client::try_default().await?);
    for line in io::stdin().lines() {
        line?;
        let review = reviews.create(&PostParams::default(), &SelfSubjectReview::default()).await?;
        let name = review.status.and_then(|status| status.user_info?.username);
        writeln!(io::stdout(), "{}", name.unwrap_or_default())?;
    }
    Ok(())
}
