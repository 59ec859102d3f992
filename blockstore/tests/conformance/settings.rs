//! What is decided without a call to any store.

use varve_blockstore::{Blockstore, Encryption, Options};

use crate::lake::options_at;
use crate::presign::LIFETIME;

const AZURE: &str = "https://tester.blob.core.windows.net";

/// An empty value unsets a variable.
pub fn with(mut options: Options, variables: &[(&str, &str)]) -> Options {
    options.environment.retain(|(name, _)| variables.iter().all(|(changed, _)| name != changed));
    options.environment.extend(variables.iter().map(|&(name, value)| (name.into(), value.into())));
    options
}

fn options(allowed: &[&str]) -> Options {
    Options { allowed_locations: allowed.iter().map(|&url| url.into()).collect(), ..options_at("127.0.0.1:1") }
}

fn open(url: &str, allowed: &[&str]) -> Blockstore {
    Blockstore::open(url, &options(allowed)).unwrap()
}

#[test]
fn kinds_and_patterns() {
    let expected = [
        ("file:///lake", &[][..], "local", "^(local://|file://)"),
        ("s3://lake", &["s3://other"], "s3", "^s3://"),
        ("gs://lake", &["s3://other"], "gs", "^(gs://|s3://)"),
        ("az://lake", &[], "azure", r"^(https://[a-z0-9]+\.blob\.core\.windows\.net/|az://)"),
    ];
    for (url, allowed, kind, pattern) in expected {
        let store = open(url, allowed);
        assert_eq!((store.kind(), store.url_pattern().as_str()), (kind, pattern));
    }
}

#[test]
fn both_spellings_of_azure_are_one_location() {
    let store = open("az://lake/varve", &[&format!("{AZURE}/other")]);
    assert_eq!(store.url_prefix(), format!("{AZURE}/lake/varve/"));
    assert_eq!(store.admit(&format!("{AZURE}/lake/varve/a")).unwrap(), "a");
    assert_eq!(store.admit("az://other/b/").unwrap(), format!("{AZURE}/other/b"));
    assert_eq!(store.url_of("a", "az://lake/varve/a"), format!("{AZURE}/lake/varve/a"));
    assert_eq!(store.source("az://other/b").unwrap().address(), format!("{AZURE}/other/b"));
    let theirs = "https://theirs.blob.core.windows.net/lake/varve/a";
    assert!(store.admit(theirs).unwrap_err().0.contains("another storage account than tester"));
    assert!(store.source(theirs).unwrap_err().0.contains("another storage account than tester"));
    assert!(store.admit(r"az://lake/varve/a\..\..\b").is_err());

    let unnamed = with(options(&[]), &[("AZURE_STORAGE_ACCOUNT_NAME", "")]);
    assert_eq!(Blockstore::open(&format!("{AZURE}/lake"), &unnamed).unwrap().admit("az://lake/a").unwrap(), "a");
}

#[test]
fn sources_in_a_bucket() {
    let store = open("s3://lake/varve", &["s3://lake", "gs://other/data/"]);
    let accepted = [
        ("s3://lake/varve/in/ab", "in/ab", "/in/ab"),
        ("s3://lake/varve/_varves", "_varves", "/_varves"),
        ("s3://lake/varve2/", "s3://lake/varve2/", "s3://lake/varve2/"),
        ("gs://other/data/a b%20", "gs://other/data/a b%20", "gs://other/data/a b%20"),
    ];
    for (url, stored, address) in accepted {
        let source = store.source(url).unwrap();
        assert_eq!((source.stored().as_str(), source.address().as_str()), (stored, address));
    }
    assert_eq!(open("s3://lake", &["s3://other"]).source("s3://other").unwrap().stored(), "s3://other/");
    assert!(store.source(&format!("s3://lake/{}", "k".repeat(1024))).is_ok());
    let refused = [
        ("whole blockstore", &["s3://lake", "s3://lake/", "s3://lake/var", "s3://lake/varve", "s3://lake/varve/"][..]),
        ("Varve's own", &["s3://lake/varve/_", "s3://lake/varve/_varve", "s3://lake/varve/_varve/backups/1"]),
        ("must lie under", &["gs://other/dat", "gs://other/database", "gs://lake/varve/a", "file:///etc"]),
        ("no part of a key", &["s3://lake//", "s3://lake//a", "s3://lake/a//", "s3://lake/a/../varve", "s3://lake/\n"]),
        ("at most 1024", &[&format!("s3://lake/{}", "k".repeat(1025))]),
        ("it must be", &["", "lake/a", "local://a", "https://example.invalid/a"]),
    ];
    for (cause, urls) in refused {
        for url in urls {
            let error = store.source(url).unwrap_err().0;
            assert!(error.contains(cause), "{error}");
        }
    }
}

#[test]
fn sources_in_a_directory() {
    let store = open("file:///lake/store", &["file:///lake"]);
    let accepted = [
        ("local://in", "in/", "/in", "local:///lake/store/in"),
        ("local:///lake/store/_v", "_v/", "/_v", "local:///lake/store/_v"),
        ("file:///lake/sto", "file:///lake/sto/", "file:///lake/sto", "local:///lake/sto"),
    ];
    for (url, stored, address, shown) in accepted {
        let source = store.source(url).unwrap();
        assert_eq!((source.stored().as_str(), source.address().as_str()), (stored, address));
        assert_eq!(store.foreign_url(address).unwrap(), shown);
    }
    for url in ["local://", "local://_varve", "local://../x", "local:///lake", "local:///", "file:///lakehouse"] {
        assert!(store.source(url).is_err(), "{url}");
    }
}

#[test]
fn bad_settings_are_named_and_secrets_are_not() {
    let set = |name, value| with(options(&[]), &[(name, value)]);
    let refused = [
        ("gs://lake", Options { encryption: Some(Encryption::S3), ..options(&[]) }, "a setting for S3"),
        ("s3://lake", Options { presign_endpoint: Some("host:9000".into()), ..options(&[]) }, "presign endpoint"),
        ("s3://lake", set("AWS_ENDPOINT_URL", "http://user:secret@127.0.0.1:1"), "AWS_ENDPOINT_URL"),
        ("s3://lake", set("AWS_SERVER_SIDE_ENCRYPTION", "sse-c"), "sse-c"),
        ("s3://lake", set("AWS_CHECKSUM_ALGORITHM", "SHA256"), "AWS_CHECKSUM_ALGORITHM"),
        ("gs://lake", set("STORAGE_EMULATOR_HOST", "not a host"), "STORAGE_EMULATOR_HOST"),
        ("gs://lake", set("GOOGLE_SERVICE_ACCOUNT_KEY", "secret"), "service account"),
        ("az://lake", set("AZURE_STORAGE_ACCOUNT_NAME", ""), "AZURE_STORAGE_ACCOUNT_NAME"),
        ("az://lake", set("AZURE_STORAGE_ACCOUNT_KEY", "secret!"), "Access Key"),
        ("az://lake", set("AZURE_STORAGE_ENDPOINT", "127.0.0.1:1"), "AZURE_STORAGE_ENDPOINT"),
        ("az://lake", set("AZURE_STORAGE_USE_EMULATOR", "true"), "AZURE_STORAGE_ENDPOINT"),
        (&format!("{AZURE}/lake?sig=secret"), options(&[]), "no query"),
        ("gs://../a", options(&[]), "bucket's"),
    ];
    for (url, options, cause) in refused {
        let error = Blockstore::open(url, &options).err().unwrap().to_string();
        assert!(error.contains(cause) && !error.contains("secret"), "{error}");
        assert!(!format!("{options:?}").contains("secret"));
    }
    let elsewhere = Options { encryption: Some(Encryption::S3), ..options(&["s3://other"]) };
    assert!(Blockstore::open("gs://lake", &elsewhere).is_ok());
}

#[tokio::test]
async fn credentials_that_cannot_sign_give_no_url() {
    let keyless = [
        ("s3://lake", &[("AWS_SKIP_SIGNATURE", "true")][..]),
        ("gs://lake", &[("GOOGLE_SERVICE_ACCOUNT_KEY", ""), ("GOOGLE_BEARER_TOKEN", "token")]),
        ("az://lake", &[("AZURE_STORAGE_ACCOUNT_KEY", ""), ("AZURE_STORAGE_SAS_TOKEN", "sv=1&sig=a")]),
    ];
    for (url, variables) in keyless {
        let root = Blockstore::open(url, &with(options(&[]), variables)).unwrap().root();
        assert_eq!(root.presign_get("a", LIFETIME, None).await.unwrap(), None);
        assert_eq!(root.presign_put("a", LIFETIME).await.unwrap(), None);
    }
}

#[tokio::test]
async fn clients_that_do_not_expect_azure_get_no_url_to_write_to_it() {
    let namespace = open("s3://lake", &["az://other"]).namespace(&format!("{AZURE}/other/a")).unwrap();
    assert!(namespace.presign_get("a", LIFETIME, None).await.unwrap().is_some());
    assert_eq!(namespace.presign_put("a", LIFETIME).await.unwrap(), None);
}
