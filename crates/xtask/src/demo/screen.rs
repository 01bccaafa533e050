//! Prints the demo's output, and records it for the SVG picture.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Result, ensure};
use kubecred_testbed::Outcome;

const LINE_HEIGHT: usize = 18;
const CHARACTER_WIDTH: usize = 8;
const MARGIN: usize = 16;

pub struct Screen {
    home: String,
    lines: Vec<String>,
}

impl Screen {
    /// `home` is shown as `~`.
    pub fn new(home: &Path) -> Self {
        Self { home: home.display().to_string(), lines: Vec::new() }
    }

    pub fn show(&mut self, text: &str) {
        for line in text.replace(&self.home, "~").lines() {
            println!("{line}");
            self.lines.push(line.to_owned());
        }
    }

    pub fn command(&mut self, typed: &str, outcome: &Outcome) -> Result<()> {
        self.show(&format!("$ {typed}\n{}{}", outcome.stdout, outcome.stderr));
        ensure!(outcome.code == 0, "`{typed}` failed");
        Ok(())
    }

    pub fn draw(&self, path: &Path) -> Result<()> {
        let columns = self.lines.iter().map(String::len).max().unwrap_or_default();
        let (width, height) =
            (columns * CHARACTER_WIDTH + 2 * MARGIN, self.lines.len() * LINE_HEIGHT + 2 * MARGIN);
        let mut svg = format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' \
             font-family='monospace' font-size='13' xml:space='preserve'>\n\
             <rect width='100%' height='100%' rx='6' fill='#1d2127'/>\n"
        );
        for (index, line) in self.lines.iter().enumerate() {
            let colour = if line.starts_with('$') { "#8fd18f" } else { "#d7dae0" };
            let (y, text) = (
                MARGIN + 13 + index * LINE_HEIGHT,
                line.replace('&', "&amp;").replace('<', "&lt;"),
            );
            writeln!(svg, "<text x='{MARGIN}' y='{y}' fill='{colour}'>{text}</text>")?;
        }
        Ok(std::fs::write(path, svg + "</svg>\n")?)
    }
}
