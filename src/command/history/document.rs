//! A report in words, and its two looks: text for a terminal, and one HTML file that needs nothing else.

use askama::Template;

use crate::command::terminal::{self, BAD, GOOD, PLAIN, WARNING, styled};
use crate::{PROGRAM, VERSION, expose};

const INDENT: &str = "             ";

#[derive(Template)]
#[template(path = "../command/history/history.html", config = "src/expose/askama.toml")]
pub struct Document {
    pub title: String,
    pub subtitle: String,
    /// It says that a view could not be read, and comes before all else.
    pub warning: Option<String>,
    pub summary: Vec<String>,
    pub sections: Vec<Section>,
}

#[derive(Default)]
pub struct Section {
    pub title: &'static str,
    pub opening: Vec<String>,
    pub items: Vec<Item>,
    pub closing: Vec<String>,
}

#[derive(Default)]
pub struct Item {
    /// A word or a figure of at most nine characters.
    pub badge: String,
    pub tone: Tone,
    pub heading: String,
    pub lines: Vec<String>,
    /// A line of block characters that stands for the chart in a terminal.
    pub sparkline: Option<String>,
    pub svg: String,
}

#[derive(Clone, Copy, Default)]
pub enum Tone {
    #[default]
    Plain,
    Good,
    Warning,
    Bad,
}

impl Tone {
    fn class(self) -> &'static str {
        match self {
            Self::Plain => "soft",
            Self::Good => "ok",
            Self::Warning => "warning",
            Self::Bad => "critical",
        }
    }

    fn style(self) -> anstyle::Style {
        match self {
            Self::Plain => PLAIN,
            Self::Good => GOOD,
            Self::Warning => WARNING,
            Self::Bad => BAD,
        }
    }
}

impl Document {
    pub fn text(&self) -> terminal::Document {
        let mut out = terminal::Document::default();
        out.heading(&self.title);
        out.paragraph(&self.subtitle);
        out.verbatim("");
        self.warning.iter().for_each(|warning| out.item(&styled(BAD, "Incomplete: "), warning));
        self.summary.iter().for_each(|sentence| out.paragraph(sentence));
        for section in &self.sections {
            out.heading(section.title);
            section.opening.iter().for_each(|text| out.item("  ", text));
            for item in &section.items {
                out.item(&styled(item.tone.style(), &format!("  {:>9}  ", item.badge)), &item.heading);
                item.lines.iter().chain(&item.sparkline).for_each(|line| out.item(INDENT, line));
            }
            section.closing.iter().for_each(|text| out.item("  ", text));
        }
        out
    }
}
