use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;

use crate::Invalid;

/// One IP address, or a range of them such as `10.0.0.0/8`.
#[derive(Debug, Clone, Copy)]
pub struct Network(IpNet);

impl Network {
    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.contains(&address.to_canonical())
    }
}

impl FromStr for Network {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let single = || text.trim().parse::<IpAddr>().ok().map(|address| address.to_canonical().into());
        let refuse = || Invalid::value("network", text, "it must be an IP address, or a range such as 10.0.0.0/8");
        text.trim().parse().ok().or_else(single).map(Self).ok_or_else(refuse)
    }
}
