//! Limits failed logins. Each gateway counts for itself.

use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

use quick_cache::sync::Cache;

/// So many may fail at once, and after that one in each interval.
const BURST: u32 = 20;
const INTERVAL: Duration = Duration::from_secs(3);
const COUNTED: usize = 65_536;

/// For each address and what it tried, when all of its failures will have been forgiven.
pub struct Throttle(Cache<(IpAddr, String), Instant>);

/// One host can have all of an IPv6 network.
fn origin(source: IpAddr, tried: &str) -> (IpAddr, String) {
    let network = match source {
        IpAddr::V4(_) => source,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
    };
    (network, tried.to_owned())
}

impl Throttle {
    pub fn new() -> Self {
        Self(Cache::new(COUNTED))
    }

    /// If there have been too many failures, how long until the next try, in whole seconds.
    pub fn wait(&self, source: IpAddr, tried: &str, now: Instant) -> Option<Duration> {
        let debt = self.0.get(&origin(source, tried))?.checked_duration_since(now)?;
        let wait = debt.checked_sub(INTERVAL * (BURST - 1)).filter(|wait| !wait.is_zero())?;
        Some(Duration::from_secs(wait.as_secs() + 1))
    }

    /// Counts a failure, unless there were too many already: then it says how long to wait.
    pub fn fail(&self, source: IpAddr, tried: &str, now: Instant) -> Option<Duration> {
        self.wait(source, tried, now).or_else(|| {
            let origin = origin(source, tried);
            let forgiven = self.0.get(&origin).map_or(now, |forgiven| forgiven.max(now));
            self.0.insert(origin, forgiven + INTERVAL);
            None
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_and_then_one_in_each_interval_for_each_network_and_key() {
        let (throttle, start, address) = (Throttle::new(), Instant::now(), |text: &str| text.parse().unwrap());
        let passing =
            |source, key, now| (0..100).filter(|_| throttle.fail(address(source), key, now).is_none()).count();
        assert_eq!(passing("2001:db8::1", "key", start), BURST as usize);
        assert_eq!(passing("2001:db8::2", "key", start), 0);
        assert_eq!(passing("2001:db8::2", "key", start + 2 * INTERVAL), 2);
        assert_eq!(passing("2001:db8::2", "other", start), BURST as usize);
        assert_eq!(passing("2001:db8:0:1::1", "key", start), BURST as usize);
        assert_eq!(passing("2001:db8::1", "key", start + 1000 * INTERVAL), BURST as usize);
    }
}
