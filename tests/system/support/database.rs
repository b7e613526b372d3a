//! One test's own PostgreSQL database.

use std::fs;

use tokio_postgres::{NoTls, SimpleQueryMessage};

use super::{Stack, fresh_name};

pub struct Database {
    pub url: String,
    name: String,
    stack: Stack,
}

impl Database {
    pub(super) fn new(stack: Stack) -> Self {
        let (server, name) = (server_url(&stack), fresh_name());
        query(&server, &format!("CREATE DATABASE {name}")).unwrap();
        let (address, _) = server.rsplit_once('/').unwrap();
        Self { url: format!("{address}/{name}"), name, stack }
    }

    /// Rows of values as PostgreSQL prints them; a null is `NULL`. Each call connects anew.
    #[track_caller]
    pub fn query(&self, sql: &str) -> Vec<Vec<String>> {
        self.try_query(sql).unwrap()
    }

    pub fn try_query(&self, sql: &str) -> Result<Vec<Vec<String>>, tokio_postgres::Error> {
        query(&self.url, sql)
    }

    /// The first value of the first row.
    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        self.query(sql).swap_remove(0).swap_remove(0)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if !std::thread::panicking() && !self.stack.is_private() {
            let drop = format!("DROP DATABASE {} WITH (FORCE)", self.name);
            query(&server_url(&self.stack), &drop).unwrap();
        }
    }
}

fn server_url(stack: &Stack) -> String {
    fs::read_to_string(stack.folder().join("postgres.url")).unwrap().trim().to_owned()
}

fn query(url: &str, sql: &str) -> Result<Vec<Vec<String>>, tokio_postgres::Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let messages = runtime.block_on(async {
        let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
        tokio::spawn(connection);
        client.simple_query(sql).await
    })?;
    let values = |message| {
        let SimpleQueryMessage::Row(row) = message else { return None };
        Some((0..row.len()).map(|at| row.get(at).unwrap_or("NULL").to_owned()).collect())
    };
    Ok(messages.into_iter().filter_map(values).collect())
}
