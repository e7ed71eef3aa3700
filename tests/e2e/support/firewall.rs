use std::process::Command;

use heliostat_tests::{Output, Run};

/// An iptables rule that drops packets on the node. It is removed on `Drop`.
pub struct Firewall(String);

impl Firewall {
    pub fn dropping(rule: &str) -> Firewall {
        iptables("-I", rule).ok();
        Firewall(rule.to_owned())
    }
}

impl Drop for Firewall {
    fn drop(&mut self) {
        iptables("-D", &self.0);
    }
}

fn iptables(action: &str, rule: &str) -> Output {
    Command::new("iptables")
        .args(["--wait", action])
        .args(rule.split(' '))
        .args(["-j", "DROP"])
        .run()
}
