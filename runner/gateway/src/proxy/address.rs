//! Which addresses are the public internet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use ipnet::IpNet;

/// The ranges that are set aside, in IPv4 and within IPv6's global unicast.
static NOT_PUBLIC: LazyLock<[IpNet; 19]> = LazyLock::new(|| {
    let ranges = [
        // This machine.
        "0.0.0.0/8",
        "127.0.0.0/8",
        // Private networks, and carriers' NAT.
        "10.0.0.0/8",
        "172.16.0.0/12",
        "192.168.0.0/16",
        "100.64.0.0/10",
        // Link-local, where clouds serve credentials, and the address of Azure's own host.
        "169.254.0.0/16",
        "168.63.129.16/32",
        // Multicast, and the reserved rest with broadcast.
        "224.0.0.0/4",
        "240.0.0.0/4",
        // Protocols' own, such as Teredo, and benchmarks'.
        "192.0.0.0/24",
        "192.88.99.0/24",
        "198.18.0.0/15",
        "2001::/23",
        // Documentation, which some networks use as private space.
        "192.0.2.0/24",
        "198.51.100.0/24",
        "203.0.113.0/24",
        "2001:db8::/32",
        "3fff::/20",
    ];
    ranges.map(|range| range.parse().expect("it is a range"))
});

/// Whether an address is on the public internet, and is none of the machine's `own`.
pub(super) fn is_public(address: IpAddr, own: &[IpAddr]) -> bool {
    if own.contains(&address) {
        return false;
    }
    if let IpAddr::V6(address) = address {
        if let Some(inner) = embedded(address) {
            return is_public(inner.into(), own);
        }
        let is_global_unicast = address.segments()[0] >> 13 == 1;
        if !is_global_unicast {
            return false;
        }
    }
    !NOT_PUBLIC.iter().any(|range| range.contains(&address))
}

/// The IPv4 address that a mapped, NAT64 or 6to4 address leads to.
fn embedded(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Some((u32::from(high) << 16 | u32::from(low)).into()),
        _ => None,
    }
}

/// Whether a name could be on the public internet, going by its form alone.
pub(super) fn may_be_public(name: &str) -> bool {
    const LOCAL: [&str; 8] =
        ["arpa", "corp", "home", "internal", "lan", "local", "localdomain", "svc"];
    name.rsplit_once('.').is_some_and(|(_, last)| !LOCAL.contains(&last))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn forms(address: &str) -> [IpAddr; 4] {
        let plain: Ipv4Addr = address.parse().unwrap();
        let [.., high, low] = plain.to_ipv6_mapped().segments();
        [
            plain.into(),
            plain.to_ipv6_mapped().into(),
            [0x64, 0xff9b, 0, 0, 0, 0, high, low].into(),
            [0x2002, high, low, 0, 0, 0, 0, 1].into(),
        ]
    }

    #[test]
    fn each_closed_range_is_closed_to_its_edges_in_every_form() {
        let closed = "0.0.0.0 0.255.255.255 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 \
            127.0.0.1 127.255.255.255 169.254.0.0 169.254.255.255 172.16.0.0 172.31.255.255 \
            192.0.0.192 192.168.0.0 192.168.255.255 198.19.255.255 224.0.0.1 255.255.255.255";
        let open = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 \
            128.0.0.0 169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.167.255.255 \
            192.169.0.0 198.20.0.0 223.255.255.255";
        for (addresses, expected) in [(closed, false), (open, true)] {
            for address in addresses.split(' ').flat_map(forms) {
                assert_eq!(is_public(address, &[]), expected, "{address}");
            }
        }
    }

    #[test]
    fn only_global_unicast_is_public_in_ipv6() {
        let closed = ":: ::1 ::127.0.0.1 ::ffff:0:10.0.0.1 64:ff9b:1::1 100::1 2001::1 2001:db8::1 \
            fc00::1 fdff::1 fe80::1 fec0::1 ff02::1";
        for (addresses, expected) in [(closed, false), ("2001:200::1 2600::1 2a00::1", true)] {
            for address in addresses.split(' ') {
                assert_eq!(is_public(address.parse().unwrap(), &[]), expected, "{address}");
            }
        }
    }

    #[test]
    fn the_machines_own_public_addresses_are_closed() {
        let own = ["11.0.0.1", "2600::1"].map(|address| address.parse().unwrap());
        assert!(!forms("11.0.0.1").into_iter().chain(own).any(|address| is_public(address, &own)));
        assert!(forms("11.0.0.2").into_iter().all(|address| is_public(address, &own)));
    }
}
