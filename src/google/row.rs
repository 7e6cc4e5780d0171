//! One row of a query result, read by column name.

use std::str::FromStr;

use gcp_bigquery_client::model::table_cell::TableCell;
use serde_json::Value;

use crate::name::Name;

/// The column whose cell is missing or is not of the expected type.
#[derive(Debug)]
pub struct BadCell(pub &'static str);

pub struct Row<'a> {
    pub(super) columns: &'a [String],
    pub(super) cells: &'a [TableCell],
}

impl<'a> Row<'a> {
    pub fn text(&self, column: &'static str) -> Result<Option<&'a str>, BadCell> {
        let position = self.columns.iter().position(|name| name == column);
        let cell = position.and_then(|position| self.cells.get(position)).ok_or(BadCell(column))?;
        match &cell.value {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            Some(_) => Err(BadCell(column)),
        }
    }

    pub fn name(&self, column: &'static str) -> Result<Option<Name>, BadCell> {
        Ok(self.text(column)?.filter(|text| !text.is_empty()).map(Name::from))
    }

    pub fn flag(&self, column: &'static str) -> Result<bool, BadCell> {
        Ok(self.text(column)?.is_some_and(|text| text.eq_ignore_ascii_case("true")))
    }

    fn parsed<T: FromStr>(&self, column: &'static str) -> Result<Option<T>, BadCell> {
        self.text(column)?.map(|text| text.parse().map_err(|_| BadCell(column))).transpose()
    }

    /// Unix seconds, in a range where window arithmetic cannot overflow.
    pub fn time(&self, column: &'static str) -> Result<Option<i64>, BadCell> {
        Ok(self.parsed::<u32>(column)?.map(i64::from))
    }

    /// A count or sum. SQL gives NULL for the sum of nothing.
    pub fn amount(&self, column: &'static str) -> Result<f64, BadCell> {
        let amount: f64 = self.parsed(column)?.unwrap_or(0.0);
        (amount.is_finite() && amount >= 0.0).then_some(amount).ok_or(BadCell(column))
    }

    pub fn required<T>(
        &self,
        read: impl Fn(&Self, &'static str) -> Result<Option<T>, BadCell>,
        column: &'static str,
    ) -> Result<T, BadCell> {
        read(self, column)?.ok_or(BadCell(column))
    }
}
