//! A network namespace for each server, all on one bridge, and packet filters between them. The harness is on the
//! bridge too and is never filtered, so clients reach both sides of a partition.

use std::collections::BTreeMap;
use std::fmt;
use std::process::Command;

use anyhow::Result;

use super::isolation::Isolated;
use super::tool;

/// Three members, and a spare for membership changes.
pub const NODE_HOSTS: usize = 4;
pub const GATEWAYS: usize = 3;
pub const HARNESS_IP: &str = "10.77.0.1";
const NODE_PORT: u16 = 7000;
const GATEWAY_PORT: u16 = 8000;
const BRIDGE: &str = "bridge0";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Host {
    Node(usize),
    Gateway(usize),
}

impl Host {
    pub fn nodes() -> impl Iterator<Item = Self> + Clone {
        (0..NODE_HOSTS).map(Self::Node)
    }

    pub fn gateways() -> impl Iterator<Item = Self> + Clone {
        (0..GATEWAYS).map(Self::Gateway)
    }

    pub fn all() -> impl Iterator<Item = Self> + Clone {
        Self::nodes().chain(Self::gateways())
    }

    fn ip(self) -> String {
        match self {
            Self::Node(number) => format!("10.77.0.{}", 10 + number),
            Self::Gateway(number) => format!("10.77.0.{}", 20 + number),
        }
    }

    /// Where its server listens.
    pub fn address(self) -> String {
        format!("{}:{}", self.ip(), if matches!(self, Self::Node(_)) { NODE_PORT } else { GATEWAY_PORT })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node(number) => write!(f, "node-{number}"),
            Self::Gateway(number) => write!(f, "gateway-{number}"),
        }
    }
}

/// What happens to the packets that go one way between two hosts.
#[derive(Debug, Clone, Copy)]
pub enum Filter {
    Drop,
    /// Only on connections that the sender opened to a node. Those that the node opened still work.
    DropCalls,
    /// The sender finds out at once.
    Reset,
    DropPercent(u8),
    ResetPercent(u8),
}

#[derive(Debug, Clone, Copy)]
pub struct Rule {
    pub from: Host,
    pub to: Host,
    pub filter: Filter,
}

impl Rule {
    fn text(self) -> String {
        // Resets pass, or two hosts that reject each other would hear nothing.
        let reset = "tcp flags & rst == 0 counter reject with tcp reset";
        let action = match self.filter {
            Filter::Drop => "counter drop".to_owned(),
            Filter::DropCalls => format!("tcp dport {NODE_PORT} counter drop"),
            Filter::Reset => reset.to_owned(),
            Filter::DropPercent(percent) => format!("numgen random mod 100 < {percent} counter drop"),
            Filter::ResetPercent(percent) => format!("numgen random mod 100 < {percent} {reset}"),
        };
        format!("ip saddr {} {action}\n", self.from.ip())
    }
}

pub struct Network {
    directory: String,
}

impl Network {
    pub async fn create(isolated: &Isolated) -> Result<Self> {
        let network = Self { directory: isolated.scratch("namespaces") };
        std::fs::create_dir(&network.directory)?;
        tool::run("ip", &["link", "set", "lo", "up"]).await?;
        tool::run("ip", &["link", "add", BRIDGE, "up", "type", "bridge"]).await?;
        tool::run("ip", &["address", "add", &format!("{HARNESS_IP}/24"), "dev", BRIDGE]).await?;
        for host in Host::all() {
            let (link, file) = (host.to_string(), network.file(host));
            std::fs::write(&file, "")?;
            tool::run("unshare", &[&format!("--net={file}"), "true"]).await?;
            tool::run("ip", &["link", "add", &link, "type", "veth", "peer", "name", "eth0", "netns", &file]).await?;
            tool::run("ip", &["link", "set", &link, "master", BRIDGE, "up"]).await?;
            network.run(host, &["ip", "address", "add", &format!("{}/24", host.ip()), "dev", "eth0"]).await?;
            network.run(host, &["ip", "link", "set", "eth0", "up"]).await?;
            network.run(host, &["ip", "link", "set", "lo", "up"]).await?;
        }
        Ok(network)
    }

    fn file(&self, host: Host) -> String {
        format!("{}/{host}", self.directory)
    }

    /// Runs its arguments on a host. `ip netns exec` would copy the mounts too, and keep every disk mounted.
    pub fn command(&self, host: Host) -> Command {
        let mut command = tool::command("nsenter");
        command.arg(format!("--net={}", self.file(host)));
        command
    }

    async fn run(&self, host: Host, arguments: &[&str]) -> Result<String> {
        tool::run("nsenter", &[&[format!("--net={}", self.file(host)).as_str()], arguments].concat()).await
    }

    /// Applies the rules while `during` runs, and returns how many packets they stopped.
    pub async fn filter(&self, rules: &[Rule], during: impl Future<Output = ()>) -> Result<u64> {
        let mut chains = BTreeMap::<Host, String>::new();
        for rule in rules {
            chains.entry(rule.to).or_default().push_str(&rule.text());
        }
        let apply = chains.iter().map(async |(&host, rules)| {
            let table =
                format!("table inet chaos {{\nchain input {{\ntype filter hook input priority 0;\n{rules}}}\n}}");
            self.run(host, &["nft", &table]).await
        });
        futures::future::try_join_all(apply).await?;
        during.await;
        let lift = chains.keys().map(async |&host| {
            let listing = self.run(host, &["nft", "list table inet chaos"]).await?;
            self.run(host, &["nft", "delete table inet chaos"]).await.map(|_| packets_counted(&listing))
        });
        Ok(futures::future::try_join_all(lift).await?.into_iter().sum())
    }
}

fn packets_counted(listing: &str) -> u64 {
    listing.split("counter packets ").skip(1).filter_map(|rest| rest.split(' ').next()?.parse::<u64>().ok()).sum()
}
