//! What a quota is counted for.

use std::fmt;

use crate::name::{Location, Name, TableId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Per {
    Table,
    Dataset,
    /// A project, with its locations summed.
    Project,
    /// A project in one location.
    Location,
    User,
    Method,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Subject {
    /// For a table, the table's own.
    pub project: Name,
    pub location: Option<Location>,
    pub dataset: Option<Name>,
    pub table: Option<Name>,
    pub user: Option<Name>,
    pub method: Option<Name>,
}

impl Per {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Table => "table",
            Self::Dataset => "dataset",
            Self::Project => "project",
            Self::Location => "project_and_location",
            Self::User => "user",
            Self::Method => "user_and_method",
        }
    }

    pub fn has_location(self) -> bool {
        matches!(self, Self::Table | Self::Dataset | Self::Location)
    }

    /// Keeps what this scope needs. Without a table, a table's quota falls to the project.
    pub fn narrow<'a>(
        self,
        project: &'a Name,
        location: &'a Location,
        table: Option<&'a TableId>,
        user: Option<&'a Name>,
    ) -> SubjectRef<'a> {
        let table = table.filter(|_| matches!(self, Self::Table | Self::Dataset));
        SubjectRef {
            project: table.map_or(project, |table| &table.project),
            location: self.has_location().then_some(location),
            dataset: table.map(|table| &table.dataset),
            table: table.filter(|_| self == Self::Table).map(|table| &table.table),
            user: user.filter(|_| matches!(self, Self::User | Self::Method)),
        }
    }

    pub fn subject(
        self,
        project: &Name,
        location: &Location,
        table: Option<&TableId>,
        user: Option<&Name>,
    ) -> Subject {
        self.narrow(project, location, table, user).into()
    }
}

/// A subject that borrows its names, to group by.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SubjectRef<'a> {
    project: &'a Name,
    location: Option<&'a Location>,
    dataset: Option<&'a Name>,
    table: Option<&'a Name>,
    user: Option<&'a Name>,
}

impl From<SubjectRef<'_>> for Subject {
    fn from(subject: SubjectRef<'_>) -> Self {
        Self {
            project: subject.project.clone(),
            location: subject.location.cloned(),
            dataset: subject.dataset.cloned(),
            table: subject.table.cloned(),
            user: subject.user.cloned(),
            method: None,
        }
    }
}

impl Subject {
    /// Its project and location alone.
    pub fn place(&self) -> Self {
        let (project, location) = (self.project.clone(), self.location.clone());
        Self { project, location, dataset: None, table: None, user: None, method: None }
    }

    /// The parts that it has, under their label names.
    pub fn labels(&self) -> impl Iterator<Item = (&'static str, &str)> {
        [
            ("project", Some(&self.project)),
            ("bq_location", self.location.as_ref().map(Location::name)),
            ("dataset", self.dataset.as_ref()),
            ("table", self.table.as_ref()),
            ("user", self.user.as_ref()),
            ("method", self.method.as_ref()),
        ]
        .into_iter()
        .filter_map(|(name, value)| Some((name, &**value?)))
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for part in self.user.iter().chain(&self.method) {
            write!(f, "{part} in ")?;
        }
        write!(f, "{}", self.project)?;
        for part in self.dataset.iter().chain(&self.table) {
            write!(f, ".{part}")?;
        }
        self.location.iter().try_for_each(|location| write!(f, " ({location})"))
    }
}
