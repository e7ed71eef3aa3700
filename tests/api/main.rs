//! The real binary, under its shipped RBAC, against a real API server. The tests play the kubelet.

mod crds;
