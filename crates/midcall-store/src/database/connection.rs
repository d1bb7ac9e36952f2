//! The little that differs between the two databases.
//!
//! Statements are written once, with `?1` parameters. Text in `/*pg …*/` or `/*sqlite …*/` is for that database alone.

use midcall_core::id::{Id, Time};
use serde::de::DeserializeOwned;

use crate::{Result, StoreError};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Each statement by itself.
    Read,
    /// One statement that writes, and that PostgreSQL commits by itself in the same round trip.
    Statement,
    /// Every statement sees the same moment.
    Snapshot,
    /// Survives the death of the process, but perhaps not of the machine.
    Write,
    /// On disk when the commit returns.
    Durable,
}

pub trait Connection: Send {
    fn begin(&mut self, mode: Mode) -> Result<()>;
    fn commit(&mut self) -> Result<()>;
    fn roll_back(&mut self);
    /// May be held back and sent with the next statement that has an answer, which then reports its failure.
    fn execute(&mut self, sql: &str, params: &[Param]) -> Result<()>;
    fn each(&mut self, sql: &str, params: &[Param], visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()>;
    /// Several statements without parameters, with `{int}` and `{bytes}` for types.
    fn script(&mut self, sql: &str) -> Result<()>;
    /// Readies a statement for its first use.
    fn prepare(&mut self, _sql: &str) -> Result<()> {
        Ok(())
    }
    fn has_table(&mut self, name: &str) -> Result<bool>;
    /// A number that changes whenever the transaction does. None if a failed statement may have spoilt it.
    fn changes(&self) -> Option<u64>;
    /// Overwrites the copies of deleted rows that the database still holds, where that can be asked for.
    fn scrub(&mut self) {}

    fn query(&mut self, sql: &str, params: &[Param]) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.each(sql, params, &mut |row| {
            rows.push(row);
            Ok(())
        })?;
        Ok(rows)
    }

    fn one(&mut self, sql: &str, params: &[Param]) -> Result<Option<Row>> {
        Ok(self.query(sql, params)?.pop())
    }

    /// The first column of the only row, if it has a number.
    fn number(&mut self, sql: &str, params: &[Param]) -> Result<Option<i64>> {
        Ok(self.one(sql, params)?.and_then(|mut row| row.maybe_int()))
    }
}

pub fn uncomment(sql: &str, dialect: &str) -> String {
    let marker = format!("/*{dialect} ");
    let mut pieces = sql.split(&marker);
    pieces.next().into_iter().map(str::to_owned).chain(pieces.map(|piece| piece.replacen("*/", "", 1))).collect()
}

#[derive(Clone, Copy, Debug)]
pub enum Param<'a> {
    Null,
    Int(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
    /// An array, for PostgreSQL.
    List(&'a [Param<'a>]),
}

pub trait ToParam {
    fn param(&self) -> Param<'_>;
}

macro_rules! to_param {
    ($($type:ty => |$value:ident| $param:expr;)*) => {$(
        impl ToParam for $type {
            fn param(&self) -> Param<'_> {
                let $value = self;
                $param
            }
        }
    )*};
}

to_param! {
    i64 => |number| Param::Int(*number);
    u32 => |number| Param::Int((*number).into());
    bool => |truth| Param::Int((*truth).into());
    Time => |time| Param::Int(time.0);
    str => |text| Param::Text(text);
    String => |text| Param::Text(text);
    Vec<u8> => |bytes| Param::Bytes(bytes);
    Cell => |cell| match cell {
        Cell::Null => Param::Null,
        Cell::Int(number) => Param::Int(*number),
        Cell::Text(text) => Param::Text(text),
        Cell::Bytes(bytes) => Param::Bytes(bytes),
    };
}

impl<const KIND: u8> ToParam for Id<KIND> {
    fn param(&self) -> Param<'_> {
        Param::Int(self.0)
    }
}

impl<T: ToParam + ?Sized> ToParam for &T {
    fn param(&self) -> Param<'_> {
        T::param(self)
    }
}

impl<T: ToParam> ToParam for Option<T> {
    fn param(&self) -> Param<'_> {
        self.as_ref().map_or(Param::Null, T::param)
    }
}

macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::database::ToParam::param(&$value)),*] };
}
pub(crate) use params;

#[derive(Debug)]
pub enum Cell {
    Null,
    Int(i64),
    Text(String),
    Bytes(Vec<u8>),
}

impl Cell {
    /// The size of its text or its bytes.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Null | Self::Int(_) => 0,
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
        }
    }
}

impl From<i64> for Cell {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<Vec<u8>> for Cell {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes)
    }
}

impl<const KIND: u8> From<Id<KIND>> for Cell {
    fn from(id: Id<KIND>) -> Self {
        Self::Int(id.0)
    }
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// Its columns are taken in order.
pub struct Row(pub std::vec::IntoIter<Cell>);

impl Row {
    pub fn maybe_int(&mut self) -> Option<i64> {
        self.0.next().and_then(|cell| if let Cell::Int(number) = cell { Some(number) } else { None })
    }

    pub fn maybe_text(&mut self) -> Option<String> {
        self.0.next().and_then(|cell| if let Cell::Text(text) = cell { Some(text) } else { None })
    }

    pub fn maybe_bytes(&mut self) -> Option<Vec<u8>> {
        self.0.next().and_then(|cell| if let Cell::Bytes(bytes) = cell { Some(bytes) } else { None })
    }

    /// The last column, whatever lies before it.
    pub fn last_bytes(&mut self) -> Option<Vec<u8>> {
        self.0.next_back().and_then(|cell| if let Cell::Bytes(bytes) = cell { Some(bytes) } else { None })
    }

    pub fn int(&mut self) -> Result<i64> {
        self.maybe_int().ok_or_else(wrong_column)
    }

    pub fn id<const KIND: u8>(&mut self) -> Result<Id<KIND>> {
        self.int().map(Id)
    }

    pub fn text(&mut self) -> Result<String> {
        self.maybe_text().ok_or_else(wrong_column)
    }

    pub fn bytes(&mut self) -> Result<Vec<u8>> {
        self.maybe_bytes().ok_or_else(wrong_column)
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        Ok(serde_json::from_str(&self.text()?)?)
    }

    /// A variant of an enum, by its name.
    pub fn word<T: DeserializeOwned>(&mut self) -> Result<T> {
        Ok(serde_json::from_value(self.text()?.into())?)
    }
}

/// The name that [`Row::word`] reads.
pub fn word(variant: &impl serde::Serialize) -> String {
    midcall_core::json::as_text(&midcall_core::json::value(variant)).into_owned()
}

fn wrong_column() -> StoreError {
    StoreError::Corrupt("a column has the wrong type".into())
}
