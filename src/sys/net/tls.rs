//! rustls configurations from PEM files.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};

pub const ALPN_HTTP1: &[u8] = b"http/1.1";
pub const ALPN_HTTP2: &[u8] = b"h2";

const MAX_PEM_SIZE: u64 = 16 << 20;

pub fn server(certificates: &Path, key: &Path) -> Result<Arc<ServerConfig>> {
    let chain = read_certificates(certificates)?;
    let private_key = PrivateKeyDer::from_pem_slice(read_pem(key)?.as_bytes())
        .with_context(|| format!("{} holds no unencrypted private key in PEM", key.display()))?;
    let mut config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, private_key)
        .with_context(|| format!("{} is not the key of {}", key.display(), certificates.display()))?;
    config.alpn_protocols = [ALPN_HTTP2, ALPN_HTTP1, b"http/1.0"].map(Vec::from).into();
    Ok(Arc::new(config))
}

/// Trusts only `authorities` if given, and else what the system trusts.
pub fn client(authorities: Option<&Path>) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    match authorities {
        Some(path) => {
            for certificate in read_certificates(path)? {
                roots
                    .add(certificate)
                    .with_context(|| format!("{} holds a broken certificate", path.display()))?;
            }
        }
        None => {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            ensure!(!roots.is_empty(), "this system has no trusted certificates; name a PEM file of them");
        }
    }
    Ok(ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth())
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let certificates: Vec<CertificateDer<'static>> =
        CertificateDer::pem_slice_iter(read_pem(path)?.as_bytes())
            .collect::<Result<_, _>>()
            .with_context(|| format!("{} is not valid PEM", path.display()))?;
    ensure!(!certificates.is_empty(), "{} holds no certificate in PEM", path.display());
    Ok(certificates)
}

fn read_pem(path: &Path) -> Result<String> {
    crate::base::files::read_file(path, MAX_PEM_SIZE)
}
