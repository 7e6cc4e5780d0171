//! Replaces names with numbered ones, such as `table-3`, so that the output can be shared.

use foldhash::HashMap;

use crate::expose::families::{Label, Sink};
use crate::name::Name;
use crate::quota::subject::Subject;

/// The labels whose values are our words or Google's. Any other is taken for a name, so that a new
/// label cannot leak one.
const PUBLIC_LABELS: [&str; 14] = [
    "quota",
    "bq_location",
    "method",
    "reason",
    "window",
    "source",
    "scope",
    "required",
    "advice",
    "job_type",
    "api",
    "code",
    "outcome",
    "severity",
];

/// Names are numbered as they are met. A hash would let a reader confirm a guess.
#[derive(Default)]
pub struct Pseudonyms(HashMap<&'static str, HashMap<String, Name>>);

impl Pseudonyms {
    /// What stands for a value of this label.
    pub fn of(&mut self, label: &'static str, name: &str) -> Name {
        let kind = match label {
            "job_project" => "project",
            "user" | "consumer" => "principal",
            _ => label,
        };
        let known = self.0.entry(kind).or_default();
        known.get(name).cloned().unwrap_or_else(|| {
            let pseudonym = Name::new(&format!("{kind}-{}", known.len() + 1));
            known.insert(name.into(), pseudonym.clone());
            pseudonym
        })
    }

    pub fn replace(&mut self, label: &'static str, name: &mut Option<Name>) {
        *name = name.as_ref().map(|name| self.of(label, name));
    }

    pub fn replace_in(&mut self, subject: &mut Subject) {
        // Every field is named, so that a new one does not compile until it is dealt with.
        let Subject { project, dataset, table, user, reservation, location: _, method: _ } = subject;
        *project = self.of("project", project);
        let names = [("dataset", dataset), ("table", table), ("user", user), ("reservation", reservation)];
        names.into_iter().for_each(|(label, name)| self.replace(label, name));
    }
}

/// Passes samples on without their names.
pub struct Anonymous<'a, S>(pub &'a mut S, pub &'a mut Pseudonyms);

impl<S: Sink> Sink for Anonymous<'_, S> {
    fn family(&mut self, name: &'static str, help: &'static str) {
        self.0.family(name, help);
    }

    fn sample<'a>(&mut self, labels: impl IntoIterator<Item = Label<'a>>, value: f64) {
        let replace = |(label, text): Label<'a>| {
            (label, text, (!PUBLIC_LABELS.contains(&label)).then(|| self.1.of(label, text)))
        };
        let labels: Vec<_> = labels.into_iter().map(replace).collect();
        let shown =
            labels.iter().map(|(label, text, pseudonym)| (*label, pseudonym.as_deref().unwrap_or(text)));
        self.0.sample(shown, value);
    }
}
