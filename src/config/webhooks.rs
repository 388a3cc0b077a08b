//! How webhooks are signed, and where they may go.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{Settings, SettingsError, Variables, variable};
use crate::webhook::{Guard, Webhooks};

/// A variable only: a secret has no place in the settings file.
pub(crate) const WEBHOOK_SECRET_VARIABLE: &str = "PROMPTMILL_WEBHOOK_SECRET";

fn network(text: &str) -> Option<IpNet> {
    text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}

impl Settings {
    pub(super) fn check_webhooks(&self) -> Result<(), SettingsError> {
        if let Some(text) = self.webhook_networks.iter().find(|text| network(text).is_none()) {
            return Err(SettingsError(format!(
                "`{text}` in webhook_networks is not a network; write it like 10.1.0.0/16"
            )));
        }
        if variable(WEBHOOK_SECRET_VARIABLE)
            .is_some_and(|secret| secret.len() < Webhooks::SECRET_CHARS_MIN)
        {
            return Err(SettingsError(format!(
                "{WEBHOOK_SECRET_VARIABLE} could be guessed; set it to the output of `openssl rand -hex 32`"
            )));
        }
        Ok(())
    }

    /// A secret that is too short counts as none. `check_webhooks` sees only the environment, and
    /// this one may come from SSM.
    pub(super) fn webhooks(&self, variables: Variables) -> Webhooks {
        let networks = self.webhook_networks.iter().filter_map(|text| network(text));
        let secret = variables(WEBHOOK_SECRET_VARIABLE);
        let secret = secret.filter(|secret| secret.len() >= Webhooks::SECRET_CHARS_MIN);
        Webhooks::new(secret.as_deref(), Guard(networks.collect()))
    }
}
