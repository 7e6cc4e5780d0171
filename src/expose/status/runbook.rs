//! The page at `/runbook`, from the same file as the manual's.

use std::sync::LazyLock;

use askama::Template;
use hyper::StatusCode;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::{Answer, Site};
use crate::expose::STYLE;
use crate::quota::catalogue;
use crate::{VERSION, time};

static BODY: LazyLock<String> = LazyLock::new(|| html(include_str!("../../../docs/runbook.md")));

#[derive(Template)]
#[template(path = "status/runbook.html", config = "src/expose/askama.toml")]
struct Runbook<'a> {
    site: &'a Site,
    body: &'a str,
}

pub fn render(site: &Site) -> askama::Result<Answer> {
    Ok(Answer::Html(StatusCode::OK, Runbook { site, body: &BODY }.render()?))
}

fn html(markdown: &str) -> String {
    let mut events: Vec<Event<'_>> = Parser::new_ext(markdown, Options::ENABLE_TABLES).collect();
    for index in 0..events.len() {
        let Some((Event::Start(tag), after)) = events[index..].split_first_mut() else { continue };
        match tag {
            Tag::Heading { id, .. } => *id = Some(anchor(after).into()),
            Tag::Link { dest_url, .. } if dest_url.starts_with("https://") || dest_url.starts_with('#') => {}
            Tag::Link { dest_url, .. } => {
                match dest_url.strip_prefix("quotas.md#").and_then(catalogue::by_id) {
                    Some(quota) => *dest_url = quota.url().into(),
                    // The manual's other pages are not served, so a link to one becomes its name.
                    None => {
                        let name = format!(" (docs/{})", dest_url.split('#').next().unwrap_or_default());
                        let end = after.iter_mut().find(|event| **event == Event::End(TagEnd::Link));
                        end.into_iter()
                            .for_each(|end| *end = Event::Text(name.replace("docs/../", "").into()));
                        events[index] = Event::Text("".into());
                    }
                }
            }
            _ => {}
        }
    }
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events.into_iter());
    html
}

/// The id that GitHub gives the heading that these events continue.
fn anchor(events: &[Event<'_>]) -> String {
    let inside = events.iter().take_while(|event| !matches!(event, Event::End(TagEnd::Heading(_))));
    let text = inside.filter_map(|event| match event {
        Event::Text(text) | Event::Code(text) => Some(&**text),
        _ => None,
    });
    let text = text.collect::<String>().to_lowercase().replace(' ', "-");
    text.replace(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '_'), "")
}
