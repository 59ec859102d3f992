//! Where a request comes from.

use std::net::{IpAddr, SocketAddr};

use http::HeaderMap;
use varve_model::Network;

/// Each proxy appends the address that it saw, so the last one that is not a trusted proxy's is the client's. What
/// comes before that is the client's own word.
pub fn address(peer: IpAddr, headers: &HeaderMap, proxies: &[Network]) -> IpAddr {
    let lines = headers.get_all("x-forwarded-for").into_iter().rev();
    let mut hops = lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b','));
    let mut source = peer;
    while proxies.iter().any(|proxy| proxy.contains(source))
        && let Some(hop) = hops.next().and_then(|hop| str::from_utf8(hop).ok()).map(str::trim)
        && let Ok(next) = hop.parse().or_else(|_| hop.parse().map(|with_port: SocketAddr| with_port.ip()))
    {
        source = next;
    }
    source.to_canonical()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_trusted_proxies_appended_is_believed() {
        let proxies = ["10.0.0.0/8".parse().unwrap()];
        for (peer, lines, expected) in [
            ("192.0.2.1", &["192.0.2.9"][..], "192.0.2.1"),
            ("10.0.0.1", &[], "10.0.0.1"),
            ("::ffff:10.0.0.1", &["192.0.2.9, 192.0.2.2,10.0.0.2"], "192.0.2.2"),
            ("10.0.0.1", &["192.0.2.9", "[2001:db8::1]:80"], "2001:db8::1"),
            ("10.0.0.1", &["192.0.2.9, unknown"], "10.0.0.1"),
        ] {
            let headers =
                lines.iter().map(|line| ("x-forwarded-for".parse().unwrap(), line.parse().unwrap())).collect();
            assert_eq!(address(peer.parse().unwrap(), &headers, &proxies).to_string(), expected);
        }
    }
}
