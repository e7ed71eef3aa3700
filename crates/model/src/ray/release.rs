//! Infers the Ray release of a cluster from its spec.

use super::cluster::RayClusterSpec;

/// The major and minor version.
pub type Release = (u32, u32);

/// From this release on, Ray requires a token by default.
pub const TOKEN_BY_DEFAULT: Release = (2, 61);
/// From this release on, Ray uses autoscaler v2 on Kubernetes by default.
pub const AUTOSCALER_V2_BY_DEFAULT: Release = (2, 48);
const NEWEST: Release = (u32::MAX, 0);

impl RayClusterSpec {
    /// False if `rayVersion` is missing or unreadable.
    pub fn ray_is_at_least(&self, major: u32, minor: u32) -> bool {
        parse(&self.ray_version).is_some_and(|stated| stated >= (major, minor))
    }

    /// The release that decides Ray's own defaults: the later of `rayVersion` and the image tag.
    /// Users often change the image and forget `rayVersion`.
    pub fn release(&self) -> Option<Release> {
        let tag = ray_tag(&self.head().container().image);
        let is_moving =
            tag.is_some_and(|tag| tag.starts_with("latest") || tag.starts_with("nightly"));
        parse(&self.ray_version).max(tag.and_then(parse)).or(is_moving.then_some(NEWEST))
    }
}

fn parse(version: &str) -> Option<Release> {
    let version = version.trim();
    let mut parts = version.strip_prefix('v').unwrap_or(version).split('.');
    let mut number = || parts.next()?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    number().zip(number())
}

/// The tag of an official Ray image or a mirror of one. Other images' tags are not Ray versions.
fn ray_tag(image: &str) -> Option<&str> {
    let (name, tag) = image.split('@').next()?.rsplit('/').next()?.split_once(':')?;
    matches!(name, "ray" | "ray-ml" | "ray-llm").then_some(tag)
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_release_is_told_from_ray_version_or_from_the_tag_of_rays_own_images() {
        let cases = [
            ("2.61.0", "trainer:7", Some((2, 61))),
            ("", "rayproject/ray:2.61.0-py311-gpu", Some((2, 61))),
            ("", "mirror.example:5000/team/ray-llm:2.62.1.abc123@sha256:0f", Some((2, 62))),
            ("2.9.0", "rayproject/ray:2.61.0", Some((2, 61))),
            ("", "rayproject/ray:nightly-py312", Some(NEWEST)),
            ("2.55.1", "rayproject/ray:latest", Some((2, 55))),
            ("", "trainer:3.1.0", None),
            ("soon", "mirror.example:5000/ray", None),
        ];
        for (version, image, release) in cases {
            let head = json!({"template": {"spec": {"containers": [{"image": image}]}}});
            let spec =
                RayClusterSpec::deserialize(json!({"rayVersion": version, "headGroupSpec": head}))
                    .unwrap();
            assert_eq!(spec.release(), release, "{version} {image}");
        }
    }
}
