//! Finds, fetches, pins and admits plugins.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use loadcell_core::report::PluginKind as Kind;
use loadcell_core::text::{printable, suggest};
use loadcell_plumbing::address::is_loopback;
use loadcell_plumbing::files::read_at_most;
use loadcell_plumbing::http::download;
use oci_client::secrets::RegistryAuth;
use url::Url;

use super::credentials::credentials;
use super::lock::Lock;
use super::reference::Reference;
use super::signature::signer;
use super::trust::TrustedKeys;
use super::{registry, store};
use crate::component::{MAX_COMPONENT_BYTES, digest_of};
use crate::plugin::Plugin;
use crate::run_context::Log;
use crate::runtime::Runtime;

/// The plugins that a run, or a `plugin` command, can name.
pub struct Library {
    pub runtime: Runtime,
    /// Where `loadcell.lock` is.
    pub folder: PathBuf,
    /// Whether a plugin that the lock file does not pin is refused.
    pub is_locked: bool,
    pub allows_plain_http: bool,
    /// Whether a registry is sent the password that Docker has stored for it.
    pub logs_in: bool,
    pub log: Log,
}

/// A component that has not been checked yet.
pub struct Fetched {
    pub bytes: Vec<u8>,
    pub reference: Reference,
    /// Whether it came from afar and the lock file does not have it.
    is_new: bool,
}

impl Library {
    /// A path in `name` is relative to `base`.
    pub fn load(&self, name: &str, base: &Path, kind: Kind) -> Result<Plugin> {
        let reference = Reference::parse(name, base)?;
        let plugin = match self.bundled(&reference, Some(kind))? {
            Some(plugin) => plugin,
            None => {
                let fetched = self.fetch(reference, Some(kind))?;
                let plugin = self.admit(&fetched)?;
                if fetched.is_new && plugin.kind == kind {
                    self.pin(&fetched, None)?;
                }
                plugin
            }
        };
        ensure!(
            plugin.kind == kind,
            "`{}` is a {}, and a {kind} is needed here",
            printable(name, 200),
            plugin.kind
        );
        Ok(plugin)
    }

    /// Any plugin, to be looked at: neither pinned nor held to the trusted keys.
    pub fn peek(&self, name: &str) -> Result<(Plugin, Option<Vec<u8>>)> {
        let reference = Reference::parse(name, Path::new(""))?;
        if let Some(plugin) = self.bundled(&reference, None)? {
            return Ok((plugin, None));
        }
        let fetched = self.fetch(reference, None)?;
        Ok((self.compile(&fetched)?, Some(fetched.bytes)))
    }

    pub fn fetch_anew(&self, reference: Reference) -> Result<Fetched> {
        Ok(Fetched {
            bytes: self.download(&reference, None)?,
            reference,
            is_new: true,
        })
    }

    /// Fetches anew, whatever is pinned, and pins the result under a name.
    pub fn add(&self, reference: Reference, name: Option<&str>) -> Result<(Plugin, String)> {
        let fetched = self.fetch_anew(reference)?;
        let plugin = self.admit(&fetched)?;
        let name = name.unwrap_or(&plugin.description.name).to_owned();
        let is_free = matches!(Reference::parse(&name, Path::new(""))?, Reference::Name(_))
            && self.runtime.bundled(&name)?.is_none();
        ensure!(
            is_free,
            "`{}` is a bundled plugin's name, or reads as a path; choose another with --name",
            printable(&name, 80)
        );
        self.log_renaming(&fetched.reference, &name)?;
        self.pin(&fetched, Some(name.clone()))?;
        Ok((plugin, name))
    }

    /// Tells the user which earlier pins are affected when this source gets this name.
    fn log_renaming(&self, reference: &Reference, name: &str) -> Result<()> {
        let lock = Lock::read(&self.folder)?;
        let same_source = lock.find(reference);
        if let Some(same_name) = lock.named(name)
            && same_source.is_none_or(|pin| pin.source != same_name.source)
        {
            let source = lock.source_of(same_name)?;
            (self.log)(&format!("`{name}` no longer names {source}."));
        }
        if let Some(old) = same_source.and_then(|pin| pin.name.as_deref())
            && old != name
        {
            (self.log)(&format!("`{}` is renamed `{name}`.", printable(old, 80)));
        }
        Ok(())
    }

    /// Gives `None` for a plugin that has to be fetched. The checks are ordered so that a bundled name
    /// does not read the lock file, and a pinned name does not load the whole bundle.
    fn bundled(&self, reference: &Reference, kind: Option<Kind>) -> Result<Option<Plugin>> {
        let Reference::Name(name) = reference else {
            return Ok(None);
        };
        if !Runtime::has_bundled(name) && Lock::read(&self.folder)?.named(name).is_some() {
            return Ok(None);
        }
        match self.runtime.bundled(name)? {
            Some(plugin) => Ok(Some(plugin)),
            None => bail!(self.unknown_name_message(name, kind)?),
        }
    }

    fn unknown_name_message(&self, name: &str, kind: Option<Kind>) -> Result<String> {
        let bundled = self.runtime.all_bundled()?;
        let lock = Lock::read(&self.folder)?;
        let names: Vec<_> = bundled
            .iter()
            .filter(|plugin| kind.is_none_or(|kind| kind == plugin.kind))
            .map(|plugin| plugin.description.name.as_str())
            .chain(lock.pins.iter().filter_map(|pin| pin.name.as_deref()))
            .collect();
        let message = format!(
            "there is no {} `{}`; {}",
            noun(kind),
            printable(name, 200),
            suggest(name, &names)
        );
        Ok(printable(&message, 1000))
    }

    fn fetch(&self, reference: Reference, kind: Option<Kind>) -> Result<Fetched> {
        // A file that is being worked on must not depend on a lock file nearby.
        if matches!(reference, Reference::Path(_)) && !self.is_locked {
            return Ok(Fetched {
                bytes: self.download(&reference, None)?,
                reference,
                is_new: false,
            });
        }
        let lock = Lock::read(&self.folder)?;
        let Some(pin) = lock.find(&reference) else {
            let kind = noun(kind);
            ensure!(
                !self.is_locked,
                "--locked: the {kind} {reference} is not in {}; pin it with `loadcell plugin add` in that file's folder",
                lock.path().display()
            );
            return self.fetch_anew(reference);
        };
        let source = lock.source_of(pin)?;
        let cached = if matches!(reference, Reference::Path(_)) {
            None
        } else {
            store::read(&pin.digest, &self.log)
        };
        let bytes = match cached {
            Some(bytes) => bytes,
            None => {
                let bytes = self.download(&source, Some(&pin.digest))?;
                let _ = store::write(&bytes);
                bytes
            }
        };
        Ok(Fetched {
            bytes,
            reference: source,
            is_new: false,
        })
    }

    fn download(&self, reference: &Reference, pinned: Option<&str>) -> Result<Vec<u8>> {
        if !matches!(reference, Reference::Path(_) | Reference::Name(_)) {
            (self.log)(&format!("Fetching {reference}"));
        }
        let bytes = match reference {
            Reference::Name(name) => bail!(
                "`{}` is no file, oci:// reference or URL",
                printable(name, 200)
            ),
            Reference::Path(path) => read_at_most(path, MAX_COMPONENT_BYTES)?,
            Reference::Oci(image) => self
                .pull(image, pinned)
                .with_context(|| format!("cannot fetch {reference}"))?,
            Reference::Url { url, digest } => self.download_url(reference, url, digest)?,
        };
        if let Some(pinned) = pinned.filter(|pinned| *pinned != digest_of(&bytes)) {
            bail!(
                "{reference} has changed: the lock file pins {pinned}, and it is now {}. If that is meant, run `loadcell plugin add` again",
                digest_of(&bytes)
            );
        }
        Ok(bytes)
    }

    fn pull(&self, image: &oci_client::Reference, pinned: Option<&str>) -> Result<Vec<u8>> {
        let auth = if self.logs_in {
            credentials(image)?
        } else {
            RegistryAuth::Anonymous
        };
        registry::pull(image, pinned, self.allows_plain_http, auth)
    }

    fn download_url(&self, reference: &Reference, url: &Url, digest: &str) -> Result<Vec<u8>> {
        let is_safe = url.scheme() == "https" || is_loopback(url.host_str().unwrap_or_default());
        ensure!(
            is_safe || self.allows_plain_http,
            "{reference} is plain HTTP; use https://, or give --plain-http"
        );
        let bytes = download(url.as_str(), None, MAX_COMPONENT_BYTES)
            .with_context(|| format!("cannot fetch {reference}"))?;
        ensure!(
            digest_of(&bytes) == digest,
            "{reference} has another digest, {}; check the URL",
            digest_of(&bytes)
        );
        Ok(bytes)
    }

    /// Compiles the component, if the trusted keys allow it.
    pub fn admit(&self, fetched: &Fetched) -> Result<Plugin> {
        let trusted = TrustedKeys::read()?;
        let verdict = signer(&fetched.bytes).and_then(|signer| trusted.admit(signer.as_ref()));
        let reference = &fetched.reference;
        verdict.with_context(|| {
            if fetched.is_new || matches!(reference, Reference::Path(_)) {
                format!("{reference} is refused")
            } else {
                format!(
                    "{reference} is refused as it is pinned (`loadcell plugin add` fetches it anew)"
                )
            }
        })?;
        self.compile(fetched)
    }

    fn compile(&self, fetched: &Fetched) -> Result<Plugin> {
        let source = fetched.reference.to_string();
        self.runtime
            .load(&fetched.bytes, &source, &self.log)
            .with_context(|| format!("cannot load {source}"))
    }

    fn pin(&self, fetched: &Fetched, name: Option<String>) -> Result<()> {
        store::write(&fetched.bytes)?;
        let digest = digest_of(&fetched.bytes);
        let path = Lock::update(&self.folder, |lock| {
            lock.pin(&fetched.reference, name, digest.clone())
        })?;
        (self.log)(&format!(
            "Pinned {} at {digest} in {}",
            fetched.reference,
            path.display()
        ));
        Ok(())
    }
}

/// What a message calls the plugin that was asked for.
fn noun(kind: Option<Kind>) -> String {
    kind.map_or("plugin".into(), |kind| kind.to_string())
}
