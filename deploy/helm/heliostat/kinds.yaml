# Written by `cargo xtask generate`. Do not edit.
- name: RayCluster
  group: ray.io
  version: v1
  plural: rayclusters
  words: [ray, raycluster, rayclusters]
  permissions:
  - {group: ray.io, resource: rayclusters, verbs: [get, list, watch]}
  - {group: ray.io, resource: rayclusters/status, verbs: [patch]}
  - {group: ray.io, resource: rayclusters/finalizers, verbs: [update]}
  - {group: ray.io, resource: rayclusters, verbs: [patch]}
  - {group: "", resource: pods/resize, verbs: [patch]}
  - {group: "", resource: pods, verbs: [get, list, watch, create, patch, delete]}
  - {group: "", resource: services, verbs: [get, list, watch, create, patch, delete]}
  - {group: batch, resource: jobs, verbs: [get, list, watch, create, patch, delete]}
  - {group: networking.k8s.io, resource: ingresses, verbs: [get, list, watch, create, patch, delete]}
  - {group: route.openshift.io, resource: routes, verbs: [get, list, watch, create, patch, delete]}
  - {group: networking.k8s.io, resource: networkpolicies, verbs: [get, list, watch, create, patch, delete]}
  - {group: "", resource: persistentvolumeclaims, verbs: [get, list, watch, create, patch, delete]}
  - {group: "", resource: serviceaccounts, verbs: [get, list, watch, create, patch]}
  - {group: rbac.authorization.k8s.io, resource: roles, verbs: [get, list, watch, create, patch]}
  - {group: rbac.authorization.k8s.io, resource: rolebindings, verbs: [get, list, watch, create, patch]}
  - {group: cert-manager.io, resource: issuers, verbs: [get, list, watch, create, patch]}
  - {group: cert-manager.io, resource: certificates, verbs: [get, list, watch, create, patch]}
  - {group: "", resource: secrets, verbs: [get, create]}
- name: RayJob
  group: ray.io
  version: v1
  plural: rayjobs
  words: [ray, rayjob, rayjobs]
  requires: RayCluster
  permissions:
  - {group: ray.io, resource: rayjobs, verbs: [get, list, watch]}
  - {group: ray.io, resource: rayjobs/status, verbs: [patch]}
  - {group: ray.io, resource: rayjobs/finalizers, verbs: [update]}
  - {group: ray.io, resource: rayjobs, verbs: [patch, delete]}
  - {group: ray.io, resource: rayclusters, verbs: [get, list, watch, create, patch, delete]}
  - {group: "", resource: services, verbs: [get, list, watch, create, patch, delete]}
  - {group: batch, resource: jobs, verbs: [get, list, watch, create, patch, delete]}
- name: RayService
  group: ray.io
  version: v1
  plural: rayservices
  words: [ray, rayservice, rayservices]
  requires: RayCluster
  permissions:
  - {group: ray.io, resource: rayservices, verbs: [get, list, watch]}
  - {group: ray.io, resource: rayservices/status, verbs: [patch]}
  - {group: ray.io, resource: rayservices/finalizers, verbs: [update]}
  - {group: ray.io, resource: rayservices, verbs: [patch]}
  - {group: ray.io, resource: rayclusters, verbs: [get, list, watch, create, patch, delete]}
  - {group: "", resource: services, verbs: [get, list, watch, create, patch, delete]}
  - {group: gateway.networking.k8s.io, resource: gateways, verbs: [get, list, watch, create, patch, delete]}
  - {group: gateway.networking.k8s.io, resource: httproutes, verbs: [get, list, watch, create, patch, delete]}
  - {group: "", resource: pods, verbs: [get, list, watch, create, patch, delete]}
- name: RayCronJob
  group: ray.io
  version: v1
  plural: raycronjobs
  words: [ray, raycronjob, raycronjobs]
  requires: RayCluster
  permissions:
  - {group: ray.io, resource: raycronjobs, verbs: [get, list, watch]}
  - {group: ray.io, resource: raycronjobs/status, verbs: [patch]}
  - {group: ray.io, resource: raycronjobs/finalizers, verbs: [update]}
  - {group: ray.io, resource: rayjobs, verbs: [get, list, watch, create]}
- name: PyTorchJob
  group: kubeflow.org
  version: v1
  plural: pytorchjobs
  words: [training, pytorchjob, pytorchjobs]
  permissions:
  - {group: kubeflow.org, resource: pytorchjobs, verbs: [get, list, watch]}
  - {group: kubeflow.org, resource: pytorchjobs/status, verbs: [patch]}
  - {group: kubeflow.org, resource: pytorchjobs/finalizers, verbs: [update]}
  - {group: kubeflow.org, resource: pytorchjobs, verbs: [patch, delete]}
  - {group: "", resource: pods, verbs: [get, list, watch, create, patch, delete]}
  - {group: "", resource: services, verbs: [get, list, watch, create, patch, delete]}
  - {group: autoscaling, resource: horizontalpodautoscalers, verbs: [get, list, watch, create, patch, delete]}
- name: TFJob
  group: kubeflow.org
  version: v1
  plural: tfjobs
  words: [training, tfjob, tfjobs]
  permissions:
  - {group: kubeflow.org, resource: tfjobs, verbs: [get, list, watch]}
  - {group: kubeflow.org, resource: tfjobs/status, verbs: [patch]}
  - {group: kubeflow.org, resource: tfjobs/finalizers, verbs: [update]}
  - {group: kubeflow.org, resource: tfjobs, verbs: [patch, delete]}
  - {group: "", resource: pods, verbs: [get, list, watch, create, patch, delete]}
  - {group: "", resource: services, verbs: [get, list, watch, create, patch, delete]}
- name: XGBoostJob
  group: kubeflow.org
  version: v1
  plural: xgboostjobs
  words: [training, xgboostjob, xgboostjobs]
  permissions:
  - {group: kubeflow.org, resource: xgboostjobs, verbs: [get, list, watch]}
  - {group: kubeflow.org, resource: xgboostjobs/status, verbs: [patch]}
  - {group: kubeflow.org, resource: xgboostjobs/finalizers, verbs: [update]}
  - {group: kubeflow.org, resource: xgboostjobs, verbs: [patch, delete]}
  - {group: "", resource: pods, verbs: [get, list, watch, create, patch, delete]}
  - {group: "", resource: services, verbs: [get, list, watch, create, patch, delete]}
- name: PaddleJob
  group: kubeflow.org
  version: v1
  plural: paddlejobs
  words: [training, paddlejob, paddlejobs]
  permissions:
  - {group: kubeflow.org, resource: paddlejobs, verbs: [get, list, watch]}
  - {group: kubeflow.org, resource: paddlejobs/status, verbs: [patch]}
  - {group: kubeflow.org, resource: paddlejobs/finalizers, verbs: [update]}
  - {group: kubeflow.org, resource: paddlejobs, verbs: [patch, delete]}
  - {group: "", resource: pods, verbs: [get, list, watch, create, patch, delete]}
  - {group: "", resource: services, verbs: [get, list, watch, create, patch, delete]}
- name: JAXJob
  group: kubeflow.org
  version: v1
  plural: jaxjobs
  words: [training, jaxjob, jaxjobs]
  permissions:
  - {group: kubeflow.org, resource: jaxjobs, verbs: [get, list, watch]}
  - {group: kubeflow.org, resource: jaxjobs/status, verbs: [patch]}
  - {group: kubeflow.org, resource: jaxjobs/finalizers, verbs: [update]}
  - {group: kubeflow.org, resource: jaxjobs, verbs: [patch, delete]}
  - {group: "", resource: pods, verbs: [get, list, watch, create, patch, delete]}
  - {group: "", resource: services, verbs: [get, list, watch, create, patch, delete]}
- name: MXJob
  group: kubeflow.org
  version: v1
  plural: mxjobs
  words: [training, mxjob, mxjobs]
  permissions:
  - {group: kubeflow.org, resource: mxjobs, verbs: [get, list, watch]}
  - {group: kubeflow.org, resource: mxjobs/status, verbs: [patch]}
  - {group: kubeflow.org, resource: mxjobs/finalizers, verbs: [update]}
  - {group: kubeflow.org, resource: mxjobs, verbs: [patch, delete]}
  - {group: "", resource: pods, verbs: [get, list, watch, create, patch, delete]}
  - {group: "", resource: services, verbs: [get, list, watch, create, patch, delete]}
- name: MPIJob
  group: kubeflow.org
  version: v1
  plural: mpijobs
  words: [training, mpijob, mpijobs]
  permissions:
  - {group: kubeflow.org, resource: mpijobs, verbs: [get, list, watch]}
  - {group: kubeflow.org, resource: mpijobs/status, verbs: [patch]}
  - {group: kubeflow.org, resource: mpijobs/finalizers, verbs: [update]}
  - {group: kubeflow.org, resource: mpijobs, verbs: [patch, delete]}
  - {group: "", resource: pods/exec, verbs: [create, get]}
  - {group: "", resource: pods, verbs: [get, list, watch, create, patch, delete]}
  - {group: "", resource: services, verbs: [get, list, watch, create, patch, delete]}
  - {group: "", resource: serviceaccounts, verbs: [get, list, watch, create, patch]}
  - {group: "", resource: configmaps, verbs: [get, list, watch, create, patch]}
  - {group: rbac.authorization.k8s.io, resource: roles, verbs: [get, list, watch, create, patch]}
  - {group: rbac.authorization.k8s.io, resource: rolebindings, verbs: [get, list, watch, create, patch]}
- name: MPIJob
  group: kubeflow.org
  version: v2beta1
  plural: mpijobs
  words: [training, mpijob, mpijobs]
  permissions:
  - {group: kubeflow.org, resource: mpijobs, verbs: [get, list, watch]}
  - {group: kubeflow.org, resource: mpijobs/status, verbs: [patch]}
  - {group: kubeflow.org, resource: mpijobs/finalizers, verbs: [update]}
  - {group: kubeflow.org, resource: mpijobs, verbs: [patch, delete]}
  - {group: "", resource: pods, verbs: [get, list, watch, create, patch, delete]}
  - {group: "", resource: services, verbs: [get, list, watch, create, patch, delete]}
  - {group: batch, resource: jobs, verbs: [get, list, watch, create, patch, delete]}
  - {group: "", resource: configmaps, verbs: [get, list, watch, create, patch]}
  - {group: "", resource: secrets, verbs: [get, create]}
- name: JobSet
  group: jobset.x-k8s.io
  version: v1alpha2
  plural: jobsets
  words: [training, jobset, jobsets]
  permissions:
  - {group: jobset.x-k8s.io, resource: jobsets, verbs: [get, list, watch]}
  - {group: jobset.x-k8s.io, resource: jobsets/status, verbs: [patch]}
  - {group: jobset.x-k8s.io, resource: jobsets/finalizers, verbs: [update]}
  - {group: jobset.x-k8s.io, resource: jobsets, verbs: [patch, delete]}
  - {group: batch, resource: jobs/status, verbs: [patch]}
  - {group: "", resource: pods/status, verbs: [patch]}
  - {group: batch, resource: jobs, verbs: [get, list, watch, create, patch, delete]}
  - {group: "", resource: pods, verbs: [get, list, watch, patch, delete]}
  - {group: "", resource: services, verbs: [get, list, watch, create, patch]}
  - {group: "", resource: persistentvolumeclaims, verbs: [get, list, watch, create, patch]}
- name: ClusterTrainingRuntime
  group: trainer.kubeflow.org
  version: v1alpha1
  plural: clustertrainingruntimes
  words: [training, trainjob, trainjobs]
  permissions:
  - {group: trainer.kubeflow.org, resource: clustertrainingruntimes, verbs: [get, list, watch]}
- name: TrainingRuntime
  group: trainer.kubeflow.org
  version: v1alpha1
  plural: trainingruntimes
  words: [training, trainjob, trainjobs]
  permissions:
  - {group: trainer.kubeflow.org, resource: trainingruntimes, verbs: [get, list, watch]}
- name: TrainJob
  group: trainer.kubeflow.org
  version: v1alpha1
  plural: trainjobs
  words: [training, trainjob, trainjobs]
  requires: JobSet
  permissions:
  - {group: trainer.kubeflow.org, resource: trainjobs, verbs: [get, list, watch]}
  - {group: trainer.kubeflow.org, resource: trainjobs/status, verbs: [patch]}
  - {group: trainer.kubeflow.org, resource: trainjobs/finalizers, verbs: [update]}
  - {group: trainer.kubeflow.org, resource: trainjobs, verbs: [delete]}
  - {group: jobset.x-k8s.io, resource: jobsets, verbs: [get, list, watch, create, patch, delete]}
  - {group: "", resource: configmaps, verbs: [get, list, watch, create, patch]}
  - {group: "", resource: secrets, verbs: [get, create]}
  - {group: scheduling.volcano.sh, resource: podgroups, verbs: [get, list, watch, create, patch]}
  - {group: scheduling.x-k8s.io, resource: podgroups, verbs: [get, list, watch, create, patch]}
