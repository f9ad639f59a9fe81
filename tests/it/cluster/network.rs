//! Hosts for a cluster's processes. `.ci/with-namespaces` makes the private network that has the bridge.

use std::process::Command;

use crate::app::Host;

pub enum Network {
    Loopback,
    /// Each host is a network namespace, with a link to the bridge. So many have been made.
    Namespaces(u8),
}

fn ip(arguments: &str) {
    let output = Command::new("ip").args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "ip {arguments}: {output:?}");
}

impl Network {
    pub fn new_host(&mut self) -> Host {
        let Self::Namespaces(count) = self else {
            return Host::loopback();
        };
        // Outside that network there is no such bridge, and so nothing is changed.
        ip("link show joind-bridge");
        *count += 1;
        let name = format!("host{count}");
        let address = format!("10.77.0.{}", *count + 1);
        ip(&format!("netns add {name}"));
        ip(&format!("link add {name} type veth peer name eth0 netns {name}"));
        ip(&format!("link set {name} master joind-bridge up"));
        ip(&format!("-n {name} address add {address}/24 dev eth0"));
        ip(&format!("-n {name} link set eth0 up"));
        ip(&format!("-n {name} link set lo up"));
        Host {
            ip: address,
            namespace: Some(name),
        }
    }
}

/// Off the bridge, a host's packets vanish, and neither side is told.
pub fn set_link(host: &Host, is_up: bool) {
    let name = host.namespace.as_ref().unwrap();
    ip(&format!(
        "link set {name} {}",
        if is_up { "master joind-bridge" } else { "nomaster" }
    ));
}
