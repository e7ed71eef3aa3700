# Argo CD's health check for every kind of workload. It shows the diagnosis. To add it to Argo CD's settings:
#   kubectl --namespace argocd patch configmap argocd-cm --patch-file argocd-health.yaml
data:
  resource.customizations.health.ray.io_RayCluster: &check |
    local spec, status = obj.spec or {}, obj.status or {}

    local function condition(name)
      for _, it in ipairs(status.conditions or {}) do
        if it.type == name then return it end
      end
      return {}
    end
    local function holds(name) return condition(name).status == "True" end
    local function is_behind() return (status.observedGeneration or 0) < (obj.metadata.generation or 0) end

    -- Each gives a health and a message. A job that runs is healthy, or a sync would wait for days.
    local of = {}
    function of.RayCluster()
      if status.state == "suspended" and spec.suspend then return "Suspended" end
      local has_workers = (status.readyWorkerReplicas or 0) >= (status.desiredWorkerReplicas or 0)
      if holds("HeadPodReady") and has_workers and not is_behind() then return "Healthy" end
      return "Progressing", status.reason or "Waiting for its pods"
    end
    function of.RayJob()
      local healths = {
        Running = "Healthy", Complete = "Healthy", Suspended = "Suspended",
        Failed = "Degraded", ValidationFailed = "Degraded",
      }
      return healths[status.jobDeploymentStatus or ""] or "Progressing", status.message or status.jobDeploymentStatus
    end
    function of.RayService()
      if holds("Suspended") then return "Suspended" end
      if holds("UpgradeInProgress") or holds("RollbackInProgress") then return "Progressing", "Changing clusters" end
      return holds("Ready") and not is_behind() and "Healthy" or "Progressing", condition("Ready").message
    end
    function of.RayCronJob()
      return spec.suspend and "Suspended" or "Healthy"
    end
    function of.JobSet()
      local stages = { { "Failed", "Degraded" }, { "Completed", "Healthy" }, { "Complete", "Healthy" }, { "Suspended", "Suspended" }, { "RestartingJobSet", "Progressing" } }
      for _, stage in ipairs(stages) do
        if holds(stage[1]) then return stage[2], condition(stage[1]).message end
      end
      for _, jobs in ipairs(status.replicatedJobsStatus or status.jobsStatus or {}) do
        if jobs.ready > 0 then return "Healthy" end
      end
      return "Progressing", "Waiting for its pods"
    end
    of.TrainJob = of.JobSet
    function of.TrainingRuntime() return "Healthy" end
    of.ClusterTrainingRuntime = of.TrainingRuntime
    local function of_training_job()
      local stages = { { "Failed", "Degraded" }, { "Succeeded", "Healthy" }, { "Suspended", "Suspended" }, { "Running", "Healthy" } }
      for _, stage in ipairs(stages) do
        if holds(stage[1]) then return stage[2], condition(stage[1]).message end
      end
      return "Progressing", "Waiting for its pods"
    end

    local health, message = (of[obj.kind] or of_training_job)()
    local diagnosis = status.diagnosis
    if diagnosis then
      message = diagnosis.code .. ": " .. diagnosis.summary .. "\nFix: " .. diagnosis.fix
      if diagnosis.severity == "error" then health = "Degraded" end
    end
    return { status = health, message = message or "" }
  resource.customizations.health.ray.io_RayJob: *check
  resource.customizations.health.ray.io_RayService: *check
  resource.customizations.health.ray.io_RayCronJob: *check
  resource.customizations.health.kubeflow.org_PyTorchJob: *check
  resource.customizations.health.kubeflow.org_TFJob: *check
  resource.customizations.health.kubeflow.org_XGBoostJob: *check
  resource.customizations.health.kubeflow.org_PaddleJob: *check
  resource.customizations.health.kubeflow.org_JAXJob: *check
  resource.customizations.health.kubeflow.org_MXJob: *check
  resource.customizations.health.kubeflow.org_MPIJob: *check
  resource.customizations.health.kubeflow.org_MPIJob: *check
  resource.customizations.health.jobset.x-k8s.io_JobSet: *check
  resource.customizations.health.trainer.kubeflow.org_ClusterTrainingRuntime: *check
  resource.customizations.health.trainer.kubeflow.org_TrainingRuntime: *check
  resource.customizations.health.trainer.kubeflow.org_TrainJob: *check
