//! Keeps the server from calling itself. A batch script's `OPENAI_BASE_URL` names this server, so
//! if the server is started from the same shell, it takes itself for its provider.

use std::net::{IpAddr, SocketAddr};

use reqwest::Url;

use crate::engine::Setup;

pub fn refuse_itself_as_provider(setup: &Setup, listening: SocketAddr) -> Result<(), String> {
    match setup.upstreams.iter().find(|(_, upstream)| leads_to(&upstream.url, listening)) {
        Some((name, upstream)) => Err(format!(
            "the provider `{name}` is at {}, which is this server; OPENAI_BASE_URL should name promptmill for your scripts only, and the model's server here",
            upstream.address()
        )),
        None => Ok(()),
    }
}

/// Whether `url` is this server's own address, judged without DNS. Under any other name, the
/// server's 404 to the first call explains the mistake.
fn leads_to(url: &str, listening: SocketAddr) -> bool {
    let Ok(url) = Url::parse(url) else { return false };
    let (host, own) = (url.host_str().unwrap_or_default(), listening.ip());
    let takes_loopback = own.is_loopback() || own.is_unspecified();
    let is_own_host = match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(ip) if ip.is_unspecified() => takes_loopback,
        Ok(ip) => ip == own || (ip.is_loopback() && own.is_unspecified()),
        Err(_) => host == "localhost" && takes_loopback,
    };
    is_own_host && url.port_or_known_default() == Some(listening.port())
}

#[cfg(test)]
mod tests {
    use super::leads_to;

    #[test]
    fn only_this_servers_own_address_leads_to_it() {
        for (url, listening, expected) in [
            ("http://127.0.0.1:8700/v1", "127.0.0.1:8700", true),
            ("http://LOCALHOST:8700/v1", "127.0.0.1:8700", true),
            ("http://0.0.0.0:8700/v1", "127.0.0.1:8700", true),
            ("http://[::1]:8700/v1", "[::]:8700", true),
            ("http://127.0.0.1/v1", "0.0.0.0:80", true),
            ("http://127.0.0.1:8000/v1", "127.0.0.1:8700", false),
            ("http://127.0.0.2:8700/v1", "127.0.0.1:8700", false),
            ("http://gpu-box:8700/v1", "0.0.0.0:8700", false),
        ] {
            assert_eq!(leads_to(url, listening.parse().unwrap()), expected, "{url} {listening}");
        }
    }
}
