//! KubeRay's feature gates. Gates for features that a manifest must opt into are on by default.

use std::collections::BTreeMap;
use std::str::FromStr;

use model::ray::cluster::RayClusterSpec;
use model::ray::job::RayJobSpec;
use model::workload::Violation;
use strum::VariantArray;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, VariantArray)]
#[allow(clippy::upper_case_acronyms, reason = "the names are KubeRay's")]
pub enum Gate {
    GCSFaultToleranceEmbeddedStorage,
    KubernetesWAS,
    RayClusterHistoryServer,
    RayClusterMTLS,
    RayClusterNetworkPolicy,
    RayClusterStatusConditions,
    RayCronJob,
    RayJobDeletionPolicy,
    RayMultiHostIndexing,
    RayServiceIncrementalUpgrade,
    SidecarSubmitterRestart,
}

use Gate::*;

#[derive(Clone, Debug, Default)]
pub struct Gates(BTreeMap<Gate, bool>);

impl FromStr for Gates {
    type Err = String;

    /// Parses `Name=true,Name=false`.
    fn from_str(list: &str) -> Result<Gates, String> {
        let mut gates = Gates::default();
        for setting in list.split(',').map(str::trim).filter(|setting| !setting.is_empty()) {
            let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
            let gate =
                Gate::VARIANTS.iter().copied().find(|gate| format!("{gate:?}") == name.trim());
            let gate = gate.ok_or_else(|| {
                format!("there is no gate {name:?}; the gates are {:?}", Gate::VARIANTS)
            })?;
            let is_on = value
                .trim()
                .to_lowercase()
                .parse()
                .map_err(|_| format!("write {name}=true or {name}=false"))?;
            gates.0.insert(gate, is_on);
        }
        if gates.is_on(KubernetesWAS) {
            return Err(
                "Heliostat does not implement KubernetesWAS; for gang scheduling, use --batch-scheduler".to_owned()
            );
        }
        Ok(gates)
    }
}

impl Gates {
    pub fn is_on(&self, gate: Gate) -> bool {
        self.0
            .get(&gate)
            .copied()
            .unwrap_or(!matches!(gate, KubernetesWAS | SidecarSubmitterRestart))
    }

    /// The gates that are switched off although Heliostat always behaves as if they were on.
    pub fn without_effect(&self) -> impl Iterator<Item = Gate> {
        [RayClusterStatusConditions, RayMultiHostIndexing]
            .into_iter()
            .filter(|&gate| !self.is_on(gate))
    }

    pub fn check_cluster(&self, spec: &RayClusterSpec) -> Vec<Violation> {
        self.check([
            (
                GCSFaultToleranceEmbeddedStorage,
                "spec.gcsFaultToleranceOptions.backend",
                spec.embedded_storage().is_some(),
            ),
            (
                RayClusterHistoryServer,
                "spec.historyServerOptions",
                spec.history_server_options.is_some(),
            ),
            (RayClusterMTLS, "spec.tlsOptions", spec.uses_tls()),
            (RayClusterNetworkPolicy, "spec.networkPolicy", spec.network_policy.is_some()),
        ])
    }

    pub fn check_job(&self, spec: &RayJobSpec) -> Vec<Violation> {
        self.check([(
            RayJobDeletionPolicy,
            "spec.deletionStrategy",
            spec.deletion_strategy.is_some(),
        )])
    }

    fn check(
        &self,
        fields: impl IntoIterator<Item = (Gate, &'static str, bool)>,
    ) -> Vec<Violation> {
        let refused = fields.into_iter().filter(|&(gate, _, is_used)| is_used && !self.is_on(gate));
        let violation = |(gate, path, _)| {
            let fix = format!("Remove it, or run the operator with --feature-gates={gate:?}=true.");
            Violation::new(
                path,
                format!("needs the feature gate {gate:?}, which is switched off"),
                fix,
            )
        };
        refused.map(violation).collect()
    }
}
