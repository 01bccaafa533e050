//! Installs the pinned test tools, and says where each one is.

use std::io::Write;

use kubecred_testbed::{Tool, tools};

fn main() -> std::io::Result<()> {
    tools::install(&Tool::ALL);
    for tool in Tool::ALL {
        let place = tools::find(tool).map_or("missing".into(), |path| path.display().to_string());
        writeln!(std::io::stdout(), "{}: {place}", tool.name())?;
    }
    Ok(())
}
