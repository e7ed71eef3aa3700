//! Selects the rustls crypto provider for all connections.

use rustls::NamedGroup;
use rustls::crypto::{CryptoProvider, ring};

/// Installs the process-wide provider, unless one is already installed.
pub fn choose_cryptography() {
    let _ = x25519_first().install_default();
}

/// Offers X25519 first. Each watch has its own connection, and the API server takes the first key
/// exchange offered. With P-384, which rustls offers first, handshakes use most of the CPU time at
/// startup.
fn x25519_first() -> CryptoProvider {
    #[expect(
        deprecated,
        reason = "it has no post-quantum key exchange, but it is what `kube` is built with"
    )]
    let mut provider = ring::default_provider();
    provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
    provider
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cheapest_key_exchange_is_offered_first_and_a_fips_server_still_finds_its_own() {
        choose_cryptography();
        let offered: Vec<_> =
            CryptoProvider::get_default().unwrap().kx_groups.iter().map(|it| it.name()).collect();
        assert_eq!(offered[0], NamedGroup::X25519);
        assert!(
            offered.contains(&NamedGroup::secp256r1) && offered.contains(&NamedGroup::secp384r1),
            "{offered:?}"
        );
    }
}
