//! `loadcell plugin`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clap::{Arg, ArgMatches, Command, value_parser};

use super::flags::{option, switch};
use super::inspect;
use super::output::{self, note, status_of};
use crate::authoring::{Language, Project, build, scaffold};
use loadcell_plugin::sharing::{self, Library, Lock, Reference, TrustedKeys};
use loadcell_plugin::{Kind, Runtime};
use loadcell_plumbing::files::write_atomically;

const REFERENCE: &str =
    "A name, a .wasm file, oci://HOST/REPOSITORY:TAG, or https://...#sha256=DIGEST";

pub fn command() -> Command {
    let word = |name: &'static str, help: &'static str| Arg::new(name).required(true).help(help);
    let path = |name, help| word(name, help).value_parser(value_parser!(PathBuf));
    let plain_http = || switch("plain-http", "Use HTTP for a host that is not loopback");
    let out = |help| option("out", "FILE", help).value_parser(value_parser!(PathBuf));
    let subcommands = [
        Command::new("new")
            .about("Make a working plugin, with a test")
            .args([
                path("DIR", "A new folder, after which the plugin is named"),
                option("lang", "LANGUAGE", "")
                    .value_parser(Language::ALL.map(Language::name))
                    .default_value("rust"),
                option("kind", "KIND", "")
                    .value_parser(["profile", "constraint", "check"])
                    .default_value("profile"),
            ]),
        Command::new("build")
            .about("Compile a project to one .wasm file")
            .args([
                path("DIR", "The project")
                    .required(false)
                    .default_value("."),
                out("By default NAME.wasm in the project"),
            ]),
        Command::new("list")
            .about("Show the bundled plugins, and those in loadcell.lock")
            .args([switch("json", "Print JSON"), plain_http()]),
        Command::new("inspect")
            .about("Show a plugin's kind, version, parameters, digest, imports and signer")
            .args([
                word("PLUGIN", REFERENCE),
                switch("json", "Print JSON"),
                plain_http(),
            ]),
        Command::new("push")
            .about("Upload a plugin to an OCI registry")
            .args([
                word("FILE", "A .wasm file"),
                word("IMAGE", "oci://HOST/REPOSITORY:TAG"),
                plain_http(),
            ]),
        Command::new("add")
            .about("Fetch a plugin, pin it in loadcell.lock, and give it a name")
            .args([
                word("PLUGIN", REFERENCE),
                option("name", "NAME", "By default the plugin's own"),
                option("sha256", "DIGEST", "For a URL, instead of its #sha256="),
                plain_http(),
            ]),
        Command::new("remove")
            .about("Take a plugin out of loadcell.lock")
            .arg(word("PLUGIN", REFERENCE)),
        Command::new("sign")
            .about("Sign a plugin with an SSH key")
            .args([
                word("FILE", "A .wasm file"),
                option(
                    "key",
                    "FILE",
                    "A private key, or a public one that your agent holds",
                )
                .required(true)
                .value_parser(value_parser!(PathBuf)),
                out("By default the file itself"),
            ]),
        Command::new("trust")
            .about("Show the trusted keys, or add some; from then on, only their plugins run")
            .arg(
                path("FILE", "A .pub file, or any with a public key on each line").required(false),
            ),
    ];
    Command::new("plugin")
        .about("Write, inspect and share plugins")
        .arg_required_else_help(true)
        .disable_help_subcommand(true)
        .subcommands(subcommands)
}

pub fn run(matches: &ArgMatches) -> Result<u8> {
    let (name, matches) = matches
        .subcommand()
        .context("choose a subcommand; `loadcell plugin --help` lists them")?;
    let text = |name| {
        matches
            .try_get_one::<String>(name)
            .ok()
            .flatten()
            .map(String::as_str)
    };
    let path = |name| {
        matches
            .try_get_one::<PathBuf>(name)
            .ok()
            .flatten()
            .map(PathBuf::as_path)
    };
    let switch = |name| matches.try_get_one::<bool>(name).ok().flatten() == Some(&true);
    let library = Library {
        runtime: Runtime::new()?,
        folder: PathBuf::new(),
        is_locked: false,
        allows_plain_http: switch("plain-http"),
        logs_in: true,
        log: Arc::new(note),
    };
    let folder = path("DIR").unwrap_or(Path::new("."));
    let subject = text("PLUGIN").or(text("FILE")).unwrap_or_default();
    // An error that leaves by `?` is the arguments' fault. One that stays in `said` is the work's.
    let said = match name {
        "new" => Ok(new(folder, text("lang"), text("kind"))?),
        "build" => build_to(&library, folder, path("out")),
        "list" => Ok(inspect::list(&library, switch("json"))?),
        "inspect" => Ok(inspect::one(&library, subject, switch("json"))?),
        "push" => match Reference::parse(text("IMAGE").unwrap_or_default(), folder)? {
            Reference::Oci(image) => push(&library, subject, &image),
            _ => bail!("push to oci://HOST/REPOSITORY:TAG"),
        },
        "add" => Ok(add(&library, subject, text("sha256"), text("name"))?),
        "remove" => Ok(remove(&library, subject)?),
        "sign" => Ok(sign(
            &library,
            subject,
            path("key").context("--key is required")?,
            path("out"),
        )?),
        _ => Ok(trust(path("FILE"))?),
    };
    let printed = said.and_then(|said| output::print(&format!("{said}\n")));
    Ok(status_of(printed))
}

/// What stands before a plugin's reference in `loadcell run`.
fn run_flag(kind: Kind) -> &'static str {
    match kind {
        Kind::Profile => "",
        Kind::Constraint => "--constraint ",
        Kind::Check => "--check ",
    }
}

/// What a new project's author needs to know first.
struct FirstSteps {
    source: &'static str,
    set_up: &'static str,
    test: &'static str,
}

fn first_steps(language: Language) -> FirstSteps {
    match language {
        Language::Rust => FirstSteps {
            source: "src/lib.rs",
            set_up: "rustup target add wasm32-unknown-unknown",
            test: "cargo test",
        },
        Language::Python => FirstSteps {
            source: "plugin.py",
            set_up: "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt",
            test: "python3 -m unittest",
        },
        Language::Js => FirstSteps {
            source: "plugin.js",
            set_up: "npm install",
            test: "npm test",
        },
    }
}

fn new(folder: &Path, language: Option<&str>, kind: Option<&str>) -> Result<String> {
    let language = Language::ALL
        .into_iter()
        .find(|known| Some(known.name()) == language)
        .unwrap_or(Language::Rust);
    let kind = match kind {
        Some("constraint") => Kind::Constraint,
        Some("check") => Kind::Check,
        _ => Kind::Profile,
    };
    scaffold(folder, Project { language, kind })?;
    let FirstSteps {
        source,
        set_up,
        test,
    } = first_steps(language);
    let flag = run_flag(kind);
    Ok(format!(
        "Made a {kind} in {}. Its code is {source}. In that folder:\n  {set_up}\n  {test}\n  \
         loadcell plugin build --out plugin.wasm\n  loadcell run {flag}plugin.wasm --dry-run",
        folder.display()
    ))
}

/// The file is written only if it loads, so a broken build never replaces a good one.
fn build_to(library: &Library, folder: &Path, out: Option<&Path>) -> Result<String> {
    let bytes = build(folder)?;
    let plugin = library
        .runtime
        .load(&bytes, "the component", &library.log)
        .context("what was built does not load")?;
    let out = out.map_or_else(
        || folder.join(format!("{}.wasm", plugin.description.name)),
        PathBuf::from,
    );
    std::fs::create_dir_all(out.parent().unwrap_or(folder))?;
    write_atomically(&out, &bytes)?;
    Ok(format!(
        "Built {}: the {} `{}`, {} KiB.",
        out.display(),
        plugin.kind,
        plugin.description.name,
        bytes.len() >> 10
    ))
}

fn push(library: &Library, file: &str, image: &oci_client::Reference) -> Result<String> {
    let (plugin, bytes) = library.peek(file)?;
    let bytes = bytes.context("that is a bundled plugin; give a .wasm file")?;
    sharing::signer(&bytes)?;
    let digest = sharing::push(image, bytes, &plugin, library.allows_plain_http)
        .with_context(|| format!("cannot push to oci://{image}"))?;
    let flag = run_flag(plugin.kind);
    let digest = loadcell_core::text::printable(&digest, 200);
    Ok(format!(
        "Pushed oci://{image}@{digest}\nRun it with: loadcell run {flag}oci://{image} --target URL"
    ))
}

fn add(
    library: &Library,
    subject: &str,
    sha256: Option<&str>,
    name: Option<&str>,
) -> Result<String> {
    ensure!(
        sha256.is_none() || subject.starts_with("http"),
        "--sha256 is for a URL"
    );
    let subject = sha256.map_or(subject.into(), |digest| {
        format!("{subject}#sha256={}", digest.trim_start_matches("sha256:"))
    });
    let mut reference = Reference::parse(&subject, Path::new(""))?;
    let lock = Lock::read(&library.folder)?;
    let mut name = name;
    // Adding a name again fetches its source anew.
    if let Reference::Name(known) = &reference {
        let pin = lock.named(known).with_context(|| {
            format!(
                "there is no `{known}` in loadcell.lock; give a file, an oci:// reference or a URL"
            )
        })?;
        reference = lock.source_of(pin)?;
        name = name.or(Some(&subject));
    }
    let (plugin, name) = library.add(reference, name)?;
    Ok(format!(
        "Added the {} `{name}`, version {}.",
        plugin.kind, plugin.description.version
    ))
}

fn remove(library: &Library, subject: &str) -> Result<String> {
    let reference = Reference::parse(subject, Path::new(""))?;
    let absent =
        || format!("{reference} is not in loadcell.lock; `loadcell plugin list` shows what is");
    Lock::update(&library.folder, |lock| {
        lock.remove(&reference).then_some(()).with_context(absent)
    })?;
    Ok(format!("Removed {reference}."))
}

fn sign(library: &Library, file: &str, key: &Path, out: Option<&Path>) -> Result<String> {
    ensure!(
        matches!(Reference::parse(file, Path::new(""))?, Reference::Path(_)),
        "give the .wasm file to sign"
    );
    let signed = sharing::sign(&library.peek(file)?.1.unwrap_or_default(), key)?;
    let out = out.unwrap_or(Path::new(file));
    write_atomically(out, &signed)?;
    let signer = sharing::signer(&signed)?
        .as_ref()
        .map(TrustedKeys::shown)
        .unwrap_or_default();
    Ok(format!("Signed {} with {signer}.", out.display()))
}

fn trust(file: Option<&Path>) -> Result<String> {
    let trusted = file.map_or_else(TrustedKeys::read, TrustedKeys::add)?;
    let Some(keys) = &trusted.keys else {
        return Ok(format!(
            "There is no {}, so any plugin may run.",
            trusted.path.display()
        ));
    };
    let lines: String = keys
        .iter()
        .map(|key| format!("\n  {}", TrustedKeys::shown(key)))
        .collect();
    Ok(format!(
        "Only plugins that are bundled, or signed by a key in {}, may run:{lines}",
        trusted.path.display()
    ))
}
