//! Writing many rows of one table: as arrays to PostgreSQL, and several to a statement to SQLite.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Cell, Connection, Param, ToParam};
use crate::Result;

/// One statement opens the table and its indexes once for all its rows.
const ROWS_A_STATEMENT: usize = 32;

/// A column's name, by its type.
#[derive(Clone, Copy)]
pub enum Column {
    Int(&'static str),
    Text(&'static str),
    Bytes(&'static str),
}

/// A table, with all of its columns in their order.
pub struct Table {
    pub name: &'static str,
    pub columns: &'static [Column],
    /// What follows `ON CONFLICT`.
    pub on_conflict: &'static str,
}

/// The cells of some rows, one row after another.
pub type Rows = Vec<Cell>;

impl Column {
    fn name(self) -> &'static str {
        let (Self::Int(name) | Self::Text(name) | Self::Bytes(name)) = self;
        name
    }

    fn array_type(self) -> &'static str {
        match self {
            Self::Int(_) => "BIGINT[]",
            Self::Text(_) => "TEXT[]",
            Self::Bytes(_) => "BYTEA[]",
        }
    }
}

impl Table {
    /// For PostgreSQL: selects the rows that [`arrays`](Self::arrays) gives, from the `next` free parameter on.
    pub fn unnest(&self, next: &mut usize) -> String {
        let array = |column: &Column| {
            *next += 1;
            format!("CAST(?{} AS {})", *next - 1, column.array_type())
        };
        let arrays: Vec<_> = self.columns.iter().map(array).collect();
        let names: Vec<_> = self.columns.iter().map(|column| column.name()).collect();
        format!("SELECT * FROM unnest({}) AS given ({})", arrays.join(", "), names.join(", "))
    }

    /// For PostgreSQL: inserts those of the rows that meet the `condition`.
    pub fn insert_unnested(&self, next: &mut usize, condition: &str) -> String {
        format!("INSERT INTO {} {} WHERE {condition} ON CONFLICT {}", self.name, self.unnest(next), self.on_conflict)
    }

    /// The rows' values, column by column.
    pub fn arrays<'a>(&self, cells: impl IntoIterator<Item = Param<'a>>) -> Vec<Vec<Param<'a>>> {
        let mut arrays = vec![Vec::new(); self.columns.len()];
        for (cell, column) in cells.into_iter().zip((0..self.columns.len()).cycle()) {
            arrays[column].push(cell);
        }
        arrays
    }

    /// Inserts rows with plain `VALUES`.
    pub fn insert(&self, connection: &mut dyn Connection, cells: &[Param]) -> Result<()> {
        let width = self.columns.len();
        let many = cells.chunks_exact(width * ROWS_A_STATEMENT);
        let singles = many.remainder().chunks(width);
        for (count, chunks) in [(ROWS_A_STATEMENT, many.collect::<Vec<_>>()), (1, singles.collect())] {
            if !chunks.is_empty() {
                let sql = self.values_statement(count);
                chunks.into_iter().try_for_each(|chunk| connection.execute(&sql, chunk))?;
            }
        }
        Ok(())
    }

    /// Made once for each table and number of rows.
    fn values_statement(&self, count: usize) -> Arc<str> {
        type Statements = BTreeMap<(&'static str, usize), Arc<str>>;
        static MADE: Mutex<Statements> = Mutex::new(BTreeMap::new());
        let make = || {
            let width = self.columns.len();
            let row = |row: usize| (1..=width).map(|column| format!("?{}", row * width + column)).collect::<Vec<_>>();
            let rows: Vec<_> = (0..count).map(|index| row(index).join(",")).collect();
            format!("INSERT INTO {} VALUES ({}) ON CONFLICT {}", self.name, rows.join("),("), self.on_conflict).into()
        };
        MADE.lock().entry((self.name, count)).or_insert_with(make).clone()
    }
}

/// Borrows cells as parameters.
pub fn borrowed(cells: &[Cell]) -> impl Iterator<Item = Param<'_>> {
    cells.iter().map(ToParam::param)
}
