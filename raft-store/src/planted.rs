//! Bugs that the chaos tests must catch, or they prove nothing.
//!
//! They exist only with the cargo feature `planted-bugs`, where `VARVE_PLANTED_BUG` names the one to switch on.

#[cfg(all(feature = "planted-bugs", not(debug_assertions)))]
compile_error!("a release build must not have planted bugs");

#[derive(Clone, Copy)]
pub enum Bug {
    SkipReadBarrier,
    SkipLogFsync,
    NoDuplicateCheck,
    NoVersionCheck,
    HooksAtMostOnce,
    NoExpiryCheck,
}

impl Bug {
    #[cfg(not(feature = "planted-bugs"))]
    pub const fn is_planted(self) -> bool {
        false
    }

    #[cfg(feature = "planted-bugs")]
    pub fn is_planted(self) -> bool {
        let name = match self {
            Self::SkipReadBarrier => "skip-read-barrier",
            Self::SkipLogFsync => "skip-log-fsync",
            Self::NoDuplicateCheck => "no-duplicate-check",
            Self::NoVersionCheck => "no-version-check",
            Self::HooksAtMostOnce => "hooks-at-most-once",
            Self::NoExpiryCheck => "no-expiry-check",
        };
        std::env::var_os("VARVE_PLANTED_BUG").is_some_and(|chosen| chosen == name)
    }
}
