//! The config file that `init` leaves for a user that it makes.

use std::path::{Path, PathBuf};

use anyhow::Context;
use secrecy::{ExposeSecret, SecretString};

use super::roles::Role;
use crate::config::{Config, KafkaConfig};
use crate::exit::Misuse;
use crate::text_file;

pub struct RoleConfig {
    pub role: Role,
    pub path: PathBuf,
    pub password: SecretString,
    pub exists: bool,
}

impl RoleConfig {
    /// A file that is already there is kept, and its password used: so a run that was cut short
    /// can be repeated, and a rebuilt cluster takes the configs that its hosts have.
    pub fn prepare(folder: &Path, role: Role, given: Option<SecretString>) -> Result<Self, Misuse> {
        let path = folder.join(format!("{role}.toml"));
        if !path.exists() {
            let generate = || hex::encode(rand::random::<[u8; 24]>()).into();
            return Ok(Self {
                role,
                path,
                password: given.unwrap_or_else(generate),
                exists: false,
            });
        }
        let kafka = Config::load_file_alone(&path)?.kafka;
        let agrees = |found: &SecretString| {
            kafka.user() == role.name()
                && given.as_ref().is_none_or(|given| given.expose_secret() == found.expose_secret())
        };
        match kafka.password.clone().filter(agrees) {
            Some(password) => Ok(Self { role, path, password, exists: true }),
            None => Err(Misuse(format!(
                "{} is in the way: it does not hold the login of the new user {role}; move it, or \
                 choose another folder with --out",
                path.display()
            ))),
        }
    }

    pub fn write(&self, admin: &KafkaConfig) -> anyhow::Result<()> {
        let path = self.path.display();
        text_file::create_private(&self.path, &self.text(admin)?)
            .with_context(|| format!("cannot write {path} (--out chooses another folder)"))
    }

    fn text(&self, admin: &KafkaConfig) -> anyhow::Result<String> {
        let quoted = |text: &str| toml::Value::from(text);
        let mut text = format!(
            "[kafka]\nbrokers = {}\nusername = \"{}\"\n\
             # On the host that uses this file, put the output of `provstream secret protect` here.\n\
             password = {}\n",
            quoted(&admin.brokers),
            self.role,
            quoted(self.password.expose_secret()),
        );
        if let Some(ca_file) = &admin.ca_file {
            let ca_file = std::path::absolute(ca_file)?;
            text += &format!("ca_file = {}\n", quoted(&ca_file.to_string_lossy()));
        }
        if !admin.topic_prefix.is_empty() {
            text += &format!("topic_prefix = {}\n", quoted(&admin.topic_prefix));
        }
        if self.role == Role::Database {
            text += "\n# [store]\n# url = \"postgres://USER:PASSWORD@HOST/DATABASE?sslmode=verify-full\"\n";
        }
        Ok(text)
    }
}
