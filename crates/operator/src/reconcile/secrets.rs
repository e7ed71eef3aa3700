//! Generates the random content of Secrets.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use client::ApiError;
use curve25519_dalek::MontgomeryPoint;
use plan::{Generated, SSH_PRIVATE_KEY, SSH_PUBLIC_KEY};
use serde_json::{Value, json};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{LineEnding, PrivateKey};

pub fn fill(secret: &Value, what: Generated) -> Result<Value, ApiError> {
    let mut seed = [0; 32];
    getrandom::getrandom(&mut seed)
        .map_err(|error| ApiError::unanswered(format!("no random bytes: {error}")))?;
    let mut secret = secret.clone();
    secret["stringData"] = match what {
        Generated::Token(key) => json!({key: BASE64_STANDARD.encode(seed)}),
        Generated::CurveCertificate(key) => json!({key: curve_certificate(seed)}),
        Generated::SshKey => {
            ssh_key(&seed).map_err(|error| ApiError::unanswered(format!("no SSH key: {error}")))?
        }
    };
    Ok(secret)
}

fn ssh_key(seed: &[u8; 32]) -> ssh_key::Result<Value> {
    let key = PrivateKey::from(Ed25519Keypair::from_seed(seed));
    let (private, public) = (key.to_openssh(LineEnding::LF)?, key.public_key().to_openssh()?);
    Ok(json!({SSH_PRIVATE_KEY: private.as_str(), SSH_PUBLIC_KEY: public + "\n"}))
}

/// In ZeroMQ's property language.
fn curve_certificate(secret: [u8; 32]) -> String {
    let public = z85::encode(MontgomeryPoint::mul_base_clamped(secret).as_bytes());
    let secret = z85::encode(secret);
    format!(
        "metadata\n    name = \"flux\"\ncurve\n    public-key = \"{public}\"\n    secret-key = \"{secret}\"\n"
    )
}

#[cfg(test)]
mod tests {
    /// The client's key pair in the manual page of `zmq_curve`.
    #[test]
    fn a_curve_certificate_has_the_public_key_that_zeromq_derives() {
        let secret = z85::decode("D:)Q[IlAW!ahhC2ac:9*A}h:p?([4%wOTJ%JR%cs").unwrap();
        let certificate = super::curve_certificate(secret.try_into().unwrap());
        assert!(certificate.contains(r#"public-key = "Yne@$w-vo<fVvi]a<NY6T1ed:M$fCG*[IaLV{hID""#));
    }
}
