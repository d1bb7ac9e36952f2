//! Lists, newest first.

use midcall_core::id::Id;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::database::{Connection, Param, Row, ToParam};

/// Which page of a list to give.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
pub struct Paging {
    /// 50 by default. More than 200 counts as 200.
    #[schemars(range(min = 1))]
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<Id>,
}

/// A part of a list.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Page<T> {
    /// Newest first.
    pub data: Vec<T>,
    /// The `cursor` of the next page. Null on the last.
    pub next_cursor: Option<Id>,
}

impl Paging {
    fn size(self) -> usize {
        self.limit.unwrap_or(50).clamp(1, 200) as usize
    }

    /// One more than a page shows whether another follows.
    pub(crate) fn candidates(self) -> usize {
        self.size() + 1
    }

    /// A page of items that come with their keys, highest first.
    pub fn of<T>(self, items: impl IntoIterator<Item = (Id, T)>) -> Page<T> {
        let mut items = items.into_iter().filter(|(key, _)| self.cursor.is_none_or(|cursor| *key < cursor));
        let (keys, data): (Vec<_>, Vec<_>) = items.by_ref().take(self.size()).unzip();
        Page { data, next_cursor: items.next().and(keys.last().copied()) }
    }
}

/// A query whose conditions are added one by one. Their text is fixed, and their values are parameters.
pub(crate) struct Search<'a> {
    sql: String,
    params: Vec<Param<'a>>,
}

impl<'a> Search<'a> {
    /// The first column is the key that the list is ordered by.
    pub fn new(select: &str) -> Self {
        Self { sql: format!("{select} WHERE 1 = 1"), params: Vec::new() }
    }

    /// Adds `condition` followed by the value, unless that is None.
    pub fn and(mut self, condition: &str, value: &'a impl ToParam) -> Self {
        if !matches!(value.param(), Param::Null) {
            let mark = self.bind(value);
            self.sql += &format!(" AND {condition} {mark}");
        }
        self
    }

    /// Adds a parameter, and gives the mark that stands for it in a condition.
    pub fn bind(&mut self, value: &'a impl ToParam) -> String {
        self.params.push(value.param());
        format!("?{}", self.params.len())
    }

    /// Adds a condition that has no value of its own, if there is one.
    pub fn and_only(mut self, condition: Option<&str>) -> Self {
        self.sql.extend(condition.into_iter().flat_map(|condition| [" AND ", condition]));
        self
    }

    /// Runs the query, and has `read` make an item of each row.
    pub fn page<T>(
        self,
        connection: &mut dyn Connection,
        key: &str,
        paging: &'a Paging,
        read: impl Fn(Id, Row) -> Result<T>,
    ) -> Result<Page<T>> {
        Ok(paging.of(self.candidates(connection, key, paging, read)?))
    }

    /// The items that [`page`](Self::page) would make a page of, with their keys.
    pub fn candidates<T>(
        self,
        connection: &mut dyn Connection,
        key: &str,
        paging: &'a Paging,
        read: impl Fn(Id, Row) -> Result<T>,
    ) -> Result<Vec<(Id, T)>> {
        let Self { sql, mut params } = self.and(&format!("{key} <"), &paging.cursor);
        params.push(Param::Int(paging.candidates() as i64));
        let rows = connection.query(&format!("{sql} ORDER BY {key} DESC LIMIT ?{}", params.len()), &params)?;
        rows.into_iter().map(|mut row| row.id().and_then(|key| Ok((key, read(key, row)?)))).collect()
    }

    /// Runs the query with this ending.
    pub fn rows(self, connection: &mut dyn Connection, ending: &str) -> Result<Vec<Row>> {
        connection.query(&format!("{} {ending}", self.sql), &self.params)
    }
}
