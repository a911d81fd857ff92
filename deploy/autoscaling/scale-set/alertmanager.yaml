# Put the inner route first among your own: the two alerts have severity `info`, which is often dropped.
route:
  receiver: nobody
  routes:
    - matchers: ['alertname =~ "RigvitalsAutoscaleScale(Out|In)"', policy = workers]
      receiver: scale-set
      group_by: [alertname, policy, replicas]
      group_wait: 0s
      group_interval: 1m
      repeat_interval: 10m  # tries again for as long as the count is not reached

receivers:
  - name: nobody
  - name: scale-set
    webhook_configs:
      - url: http://127.0.0.1:9485/
        send_resolved: false
