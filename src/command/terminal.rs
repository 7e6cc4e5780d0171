//! Text for a person: 80 columns, colour only on a terminal, and quiet on a closed pipe.

use std::io::{self, ErrorKind, Write};

use anstyle::{AnsiColor, Style};
use textwrap::{Options, WordSplitter};

use crate::human;
use crate::source::advice::SetupAdvice;

const WIDTH: usize = 80;

pub const PLAIN: Style = Style::new();
const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

pub fn ignore_closed_pipe(written: io::Result<()>) -> anyhow::Result<()> {
    match written {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(anyhow::Error::new(error).context("cannot write the output"))
        }
        _ => Ok(()),
    }
}

pub fn print(text: &str) -> anyhow::Result<()> {
    ignore_closed_pipe(anstream::stdout().write_all(text.as_bytes()))
}

/// For output that a program reads, which must not be filtered for colour codes.
pub fn print_raw(bytes: &[u8]) -> anyhow::Result<()> {
    ignore_closed_pipe(io::stdout().write_all(bytes))
}

pub fn complain(message: &str) {
    let _ = writeln!(anstream::stderr(), "{BAD}error:{BAD:#} {message}");
}

pub fn warn(message: &str) {
    let _ = writeln!(anstream::stderr(), "{WARNING}warning:{WARNING:#} {message}");
}

pub fn styled(style: Style, text: &str) -> String {
    format!("{style}{text}{style:#}")
}

#[derive(Default)]
pub struct Document {
    text: String,
}

impl Document {
    /// Wraps `text` after `lead`, which is ours and may be styled. `text` may come from anywhere.
    pub fn item(&mut self, lead: &str, text: &str) {
        let indent = " ".repeat(textwrap::core::display_width(lead));
        // Ids and addresses have hyphens, and must stay whole to be copied.
        let options = Options::new(WIDTH)
            .initial_indent(lead)
            .subsequent_indent(&indent)
            .word_splitter(WordSplitter::NoHyphenation);
        self.verbatim(textwrap::fill(&human::printable(text), options).trim_end());
    }

    pub fn paragraph(&mut self, text: &str) {
        self.item("", text);
    }

    /// A line that must not be wrapped, such as SQL or a link.
    pub fn verbatim(&mut self, line: &str) {
        self.text.push_str(line);
        self.text.push('\n');
    }

    pub fn heading(&mut self, title: &str) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        for line in textwrap::wrap(
            &human::printable(title),
            Options::new(WIDTH).word_splitter(WordSplitter::NoHyphenation),
        ) {
            self.verbatim(&styled(BOLD, &line));
        }
    }

    /// A heading above other headings.
    pub fn title(&mut self, title: &str) {
        self.heading(title);
        self.verbatim(&"═".repeat(WIDTH));
    }

    pub fn bullets(&mut self, items: &[impl AsRef<str>]) {
        items.iter().for_each(|item| self.item("  - ", item.as_ref()));
    }

    pub fn setup_advice(&mut self, indent: &str, fix: &SetupAdvice) {
        self.item(&format!("{indent}Fix: "), &fix.advice);
        if let Some(command) = &fix.command {
            let command = human::printable(command).replace(" --", &format!(" \\\n{indent}    --"));
            self.verbatim(&format!("{indent}  {command}"));
        }
    }

    /// It has the colour codes of a terminal.
    pub fn into_text(self) -> String {
        self.text
    }

    pub fn print(&self) -> anyhow::Result<()> {
        print(&self.text)
    }
}
