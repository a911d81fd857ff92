{{/* The rule file, from rules/*.yaml and the values. */}}
{{- define "rigvitals.rules" -}}
{{- $table := .Files.Get "rules/alerts.yaml" | fromYaml -}}
{{- $groups := list -}}
{{- $groupOf := dict -}}
{{- $labelsOf := dict -}}
{{- range $name, $rows := .Files.Get "rules/records.yaml" | fromYaml -}}
  {{- $group := dict "name" (printf "rigvitals-%s" $name) "interval" $.Values.rules.interval "rules" list -}}
  {{- $groups = append $groups $group -}}
  {{- range $rows -}}
    {{- $_ := set $groupOf .record $group -}}
    {{- $_ := set $labelsOf .record .by -}}
    {{- $expr := include "rigvitals.recordExpr" (list $ .) -}}
    {{- $rule := dict "record" .record "expr" (include "rigvitals.byCluster" (list $ $expr)) -}}
    {{- $_ := set $group "rules" (append $group.rules $rule) -}}
  {{- end -}}
{{- end -}}
{{- $unknown := deepCopy .Values.alerts -}}
{{- range $table.alerts -}}
  {{- $_ := unset $unknown .alert -}}
  {{- $own := get $.Values.alerts .alert -}}
  {{- if and $own (dig "enabled" true (default dict $own)) -}}
    {{- $summary := .summary -}}
    {{- range until 3 -}}{{/* a phrase may hold another */}}
      {{- range $mark, $phrase := $table.phrases }}{{ $summary = replace $mark $phrase $summary }}{{ end -}}
    {{- end -}}
    {{- $annotations := dict "summary" $summary "runbook" (printf "docs/alerts.md#%s" (lower .alert)) -}}
    {{- if $.Values.rules.runbookUrl -}}
      {{- $_ := set $annotations "runbook_url" (printf "%s#%s" $.Values.rules.runbookUrl (lower .alert)) -}}
    {{- end -}}
    {{- $expr := include "rigvitals.alertExpr" (list $ . $own $labelsOf) -}}
    {{- $expr = include "rigvitals.byCluster" (list $ $expr) -}}
    {{- $labels := merge (dict "severity" $own.severity) $.Values.rules.alertLabels -}}
    {{- $rule := dict "alert" .alert "expr" $expr "for" $own.for "labels" $labels "annotations" $annotations -}}
    {{- $group := get $groupOf .signal -}}
    {{- $_ := set $group "rules" (append $group.rules $rule) -}}
  {{- end -}}
{{- end -}}
{{- range $name, $_ := $unknown -}}
  {{- fail (printf "alerts.%s: there is no such alert; values.yaml lists them" $name) -}}
{{- end -}}
{{- toYaml (dict "groups" $groups) -}}
{{- end -}}

{{/* Puts `cluster` into every `by` and `on`. If rules.alertLabels sets it, ALERTS has it where the signals may not. */}}
{{- define "rigvitals.byCluster" -}}
{{- $expr := regexReplaceAll `\b(by|on) \(` (last .) "${1} (cluster, " | replace "(cluster, )" "(cluster)" -}}
{{- if hasKey (first .).Values.rules.alertLabels "cluster" -}}
  {{- $expr = regexReplaceAll `on \(cluster(?:, )?([^)]*\) (?:present_over_time\()?ALERTS)` $expr "on (${1}" -}}
{{- end -}}
{{- $expr -}}
{{- end -}}

{{- define "rigvitals.recordExpr" -}}
{{- $values := (first .).Values -}}
{{- $row := last . -}}
{{- $expr := $row.expr -}}
{{- if $row.scraped }}{{ $expr = printf "<scraped>\n%s\n</scraped>" (indent 2 $expr) }}{{ end -}}
{{- with $row.held -}}
  {{- $last := printf "last_over_time(%s[1h]) > 0" $row.record -}}
  {{- $fired := printf `on (%s) present_over_time(ALERTS{alertname=%q, alertstate="firing"}[1h])` $row.by .alert -}}
  {{- $expr = printf "%s\nor label_replace(\n  %s and %s\n  and %s,\n  \"held\", \"1\", \"\", \"\"\n)" $expr $last .while $fired -}}
  {{- $expr = printf "%s\nor 0 * (%s) unless %s" $expr $last .while -}}
{{- end -}}
{{- $hostJob := $values.rules.hostJob | default (and ($values.nodeMetrics).enabled ($values.nodeMetrics).job) | default $values.monitor.job -}}
{{- $expr = $expr
  | replace "<scraped>" "label_replace(label_join("
  | replace "</scraped>" `, "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")`
  | replace "<job>" (printf "job=%q" $values.monitor.job)
  | replace "<hostJob>" (printf "job=%q" $hostJob)
  | replace "<forgetNode>" (default "6h" $values.rules.forgetNode)
  | replace "<forgetGpu>" (default "7d" $values.rules.forgetGpu) -}}
{{ default "max" $row.take }} by ({{ $row.by }}) (
{{ indent 2 $expr }}
)
{{- end -}}

{{/* The first arm starts an alert. The second keeps it until the signal has been past `clear` for all of `hold`.
A workload must be seen to have ended twice, a minute apart: an exporter that is starting may not list it yet. */}}
{{- define "rigvitals.alertExpr" -}}
{{- $rules := (first .).Values.rules -}}
{{- $row := index . 1 -}}
{{- $own := index . 2 -}}
{{- $fire := "> 0" -}}
{{- $stay := "> 0" -}}
{{- $below := eq (default "" $row.bad) "below" -}}
{{- if $row.bad -}}
  {{- if not (and (hasKey $own "fire") (hasKey $own "clear")) -}}
    {{- fail (printf "alerts.%s needs both fire and clear" $row.alert) -}}
  {{- end -}}
  {{- if not ((ternary (gt (float64 $own.clear) (float64 $own.fire)) (lt (float64 $own.clear) (float64 $own.fire)) $below)) -}}
    {{- fail (printf "alerts.%s: clear must be %s fire, or the alert would flap" $row.alert (ternary "above" "below" $below)) -}}
  {{- end -}}
  {{- $fire = printf "%s %v" (ternary "<" ">" $below) $own.fire -}}
  {{- $stay = printf "%s %v" (ternary "<=" ">=" $below) $own.clear -}}
{{- else if or (hasKey $own "fire") (hasKey $own "clear") -}}
  {{- fail (printf "alerts.%s has no levels; remove fire and clear" $row.alert) -}}
{{- end -}}
{{- if $row.ended }}({{ end -}}
last_over_time({{ $row.signal }}[{{ $rules.gap }}]) {{ $fire }}
or (
  {{ ternary "min" "max" $below }}_over_time({{ $row.signal }}[{{ default $rules.hold $own.hold }}]) {{ $stay }}
  and on ({{ get (last .) $row.signal }}) ALERTS{alertname="{{ $row.alert }}", alertstate="firing"}
)
{{- with $row.ended }})
unless on ({{ get (last $) . }}) ({{ . }} and {{ . }} offset 1m)
{{- end -}}
{{- end -}}
