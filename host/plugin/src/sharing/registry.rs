//! OCI registries, in the CNCF's layout for Wasm artifacts: one `application/wasm` layer, and a
//! config that lists the component's imports and exports.

use std::io::Cursor;
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow, bail, ensure};
use oci_client::Reference;
use oci_client::client::{Client, ClientConfig, ClientProtocol, Config, ImageLayer};
use oci_client::errors::OciDistributionError;
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest};
use oci_client::secrets::RegistryAuth;
use serde_json::json;

use super::credentials::credentials;
use super::reference::is_digest;
use crate::component::{MAX_COMPONENT_BYTES, digest_of};
use crate::plugin::Plugin;
use loadcell_core::text::printable;
use loadcell_plumbing::address::is_loopback;
use loadcell_plumbing::http::{block_on, crypto_provider};

const LAYER_TYPE: &str = "application/wasm";
const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// An upload is one long wait for the registry's answer, so only a download's silences can be timed closely.
const DOWNLOAD_SILENCE: Duration = Duration::from_secs(30);
const UPLOAD_TIME: Duration = Duration::from_secs(600);

/// Gives the manifest's digest.
pub fn push(
    image: &Reference,
    bytes: Vec<u8>,
    plugin: &Plugin,
    allows_plain_http: bool,
) -> Result<String> {
    ensure!(
        image.digest().is_none(),
        "push to a tag; the registry works out the digest"
    );
    let config = json!({
        "created": humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [plugin.digest],
        "component": { "exports": plugin.exports(), "imports": plugin.imports() },
    });
    let config = Config::new(config.to_string(), CONFIG_TYPE.into(), None);
    let annotation =
        |key, value: &String| (format!("org.opencontainers.image.{key}"), value.clone());
    let about = &plugin.description;
    let title = [annotation("title", &format!("{}.wasm", about.name))];
    let layers = [ImageLayer::new(
        bytes,
        LAYER_TYPE.into(),
        Some(title.into()),
    )];
    let annotations = [
        annotation("version", &about.version),
        annotation("description", &about.summary),
    ];
    let mut manifest = OciImageManifest::build(&layers, &config, Some(annotations.into()));
    manifest.media_type = Some(OCI_IMAGE_MEDIA_TYPE.into());

    let client = client(image, allows_plain_http, UPLOAD_TIME)?;
    let auth = credentials(image)?;
    let pushing = async {
        client
            .push(image, &layers, config, &auth, Some(manifest))
            .await?;
        client.fetch_manifest_digest(image, &auth).await
    };
    block_on(pushing)?.map_err(|error| explain(error, image))
}

/// A pinned digest is asked for directly, so that it still comes after its tag has moved.
pub fn pull(
    image: &Reference,
    pinned: Option<&str>,
    allows_plain_http: bool,
    auth: RegistryAuth,
) -> Result<Vec<u8>> {
    let client = client(image, allows_plain_http, DOWNLOAD_SILENCE)?;
    block_on(async {
        client
            .store_auth_if_needed(image.resolve_registry(), &auth)
            .await;
        let digest = match pinned {
            Some(digest) => digest.into(),
            None => {
                let pulled = client.pull_image_manifest(image, &auth).await;
                let (manifest, _) = pulled.map_err(|error| explain(error, image))?;
                component_of(manifest)?
            }
        };
        // Pages that are never written cost nothing, and a registry that sends too much runs out of them.
        let mut bytes = vec![0; MAX_COMPONENT_BYTES];
        let mut written = Cursor::new(&mut bytes[..]);
        client
            .pull_blob(image, digest.as_str(), &mut written)
            .await
            .map_err(|error| explain(error, image))?;
        let length = written.position() as usize;
        bytes.truncate(length);
        ensure!(
            digest_of(&bytes) == digest,
            "the registry sent other bytes than {digest}"
        );
        Ok(bytes)
    })?
}

fn component_of(manifest: OciImageManifest) -> Result<String> {
    match &manifest.layers[..] {
        [layer] if layer.media_type == LAYER_TYPE && is_digest(&layer.digest) => {
            ensure!(
                layer.size <= MAX_COMPONENT_BYTES as i64,
                "it is over the limit of {} MiB",
                MAX_COMPONENT_BYTES >> 20
            );
            Ok(layer.digest.clone())
        }
        _ => bail!(
            "it is no Wasm artifact, which has one layer of {LAYER_TYPE}; is it a container image?"
        ),
    }
}

fn client(image: &Reference, allows_plain_http: bool, patience: Duration) -> Result<Client> {
    let _ = crypto_provider().install_default();
    let is_local = is_loopback(image.registry().split(':').next().unwrap_or_default());
    let mut config = ClientConfig {
        protocol: if is_local || allows_plain_http {
            ClientProtocol::Http
        } else {
            ClientProtocol::Https
        },
        use_monolithic_push: true,
        connect_timeout: Some(CONNECT_TIME),
        read_timeout: Some(patience),
        ..ClientConfig::default()
    };
    if is_local {
        // Naming a proxy that nothing uses is the library's only way to ignore the environment's.
        config.http_proxy = Some("http://unused.invalid".into());
        config.no_proxy = Some("*,0.0.0.0/0,::/0".into());
    }
    Client::try_from(config).map_err(|error| explain(error, image))
}

fn explain(error: OciDistributionError, image: &Reference) -> anyhow::Error {
    let cause = printable(&format!("{:#}", anyhow::Error::new(error)), 600);
    anyhow!("{cause}. {}", advice_for(&cause.to_lowercase(), image))
}

/// The library passes most causes on only as text.
fn advice_for(cause: &str, image: &Reference) -> String {
    let refusals = [
        "not authorized",
        "unauthorized",
        "authentication",
        "denied",
        "forbidden",
    ];
    if refusals.iter().any(|words| cause.contains(words)) {
        let registry = image.registry();
        format!("Store a password that may do this with `docker login {registry}`")
    } else if cause.contains("certificate") {
        "Trust the registry's certificate with SSL_CERT_FILE".into()
    } else if cause.contains("unknown") || cause.contains("not found") {
        "Check the repository and the tag".into()
    } else if cause.contains("corrupt message") {
        "If the registry speaks plain HTTP, give --plain-http".into()
    } else {
        "Check that the registry can be reached; only a pinned plugin that is in the cache works offline".into()
    }
}
