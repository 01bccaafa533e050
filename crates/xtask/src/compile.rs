//! `cargo xtask compile`: the builds of other tasks, which CI runs at a low priority beside the
//! tests. Nothing here runs kubecred, so nothing here can fail from being slow.

use anyhow::Result;

use crate::{cross, dist, released, workspace};

pub fn run() -> Result<()> {
    released::build(released::Profile::Debug)?;
    cross::lint()?;
    workspace::build_release()?;
    dist::static_plugin()?;
    Ok(())
}
