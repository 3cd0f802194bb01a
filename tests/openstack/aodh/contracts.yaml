# See ../contracts.py.
fakes: [aodh, neutron, octavia]
live: [aodh, octavia]
prerequisites:
  net: {type: OS::Neutron::Net, properties: {name: net}}
  subnet: {type: OS::Neutron::Subnet, properties: {name: subnet, network: net, cidr: 10.0.0.0/24}}
  balancer: {type: OS::Octavia::LoadBalancer, properties: {name: balancer, vip_subnet: subnet}}
  pool: &pool
    type: OS::Octavia::Pool
    properties: {loadbalancer: balancer, protocol: HTTP, lb_algorithm: ROUND_ROBIN}
  pool2: *pool

cases:
  OS::Aodh::LBMemberHealthAlarm:
    uses: [net, subnet, balancer, pool, pool2]
    sample: {pool: $pool, stack: a, autoscaling_group_id: a, alarm_actions: ["trust+heat://"]}
    then: [{pool: $pool2, stack: b, autoscaling_group_id: b}]
  AWS::CloudWatch::Alarm:
    fake_only: Aodh no longer has threshold alarms
    sample:
      MetricName: cpu_util
      Statistic: Average
      ComparisonOperator: GreaterThanThreshold
      Threshold: "50"
      Period: "60"
      EvaluationPeriods: "1"
      Dimensions: [{Name: group, Value: web}]
    then: [{Statistic: Maximum, Threshold: 60, AlarmActions: ["https://a.test"]}]
  OS::Aodh::Alarm:
    fake_only: Aodh no longer has threshold alarms
    sample: {meter_name: cpu_util, threshold: 50, matching_metadata: {group: a}}
    then:
      - meter_name: image.size
        threshold: 60
        period: 600
        statistic: max
        matching_metadata: null
        query: [{field: resource_id, value: a}]
  OS::Aodh::GnocchiResourcesAlarm:
    sample: {metric: cpu, resource_type: instance, resource_id: a, aggregation_method: mean, threshold: 1}
    then:
      - {metric: size, resource_type: volume, resource_id: b, granularity: 300, evaluation_periods: 2}
  OS::Aodh::GnocchiAggregationByMetricsAlarm:
    sample: {metrics: [a], aggregation_method: mean, threshold: 1}
    then: [{metrics: [b, a], aggregation_method: max, threshold: 2.5}]
  OS::Aodh::GnocchiAggregationByResourcesAlarm:
    sample:
      metric: cpu
      resource_type: instance
      query: '{"=":{"id":"a"}}'
      aggregation_method: mean
      threshold: 1
    then: [{metric: size, query: '{"and": [{"=": {"a": 1}}, {"=": {"b": 2}}]}'}]
  OS::Aodh::PrometheusAlarm:
    sample: {query: up, threshold: 0}
    then: [{query: load, threshold: 2, comparison_operator: gt}]
  OS::Aodh::EventAlarm:
    sample:
      description: a
      alarm_actions: ["https://a.test", "https://b.test", "https://a.test"]
      ok_queues: [a b]
      query: [{field: traits.state, value: error}]
    then:
      - event_type: compute.*
        description: null
        enabled: false
        severity: critical
        repeat_actions: false
        alarm_actions: null
        insufficient_data_actions: ["https://c.test"]
        alarm_queues: [a]
        query: null
        time_constraints: [{name: night, start: 0 23 * * *, duration: 3600}]
  OS::Aodh::CompositeAlarm:
    sample:
      composite_rule:
        operator: or
        rules:
          - &up
            type: gnocchi_aggregation_by_metrics_threshold
            metrics: [up]
            aggregation_method: mean
            threshold: 1
          - &load {<<: *up, metrics: [load]}
    then: [{composite_rule: {operator: and, rules: [*up, {or: [*load, *up]}]}}]
