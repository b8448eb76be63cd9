# docker orchestrate apply -f examples/kubernetes && curl localhost:30080
apiVersion: v1
kind: ConfigMap
metadata:
  name: pages
data:
  index.html: |
    <h1>Hello</h1>
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: site
  annotations:
    kubernetes.io/change-cause: first release
spec:
  replicas: 2
  selector:
    matchLabels:
      app: site
  template:
    metadata:
      labels:
        app: site
    spec:
      containers:
        - name: nginx
          image: nginx:1.28-alpine
          ports:
            - name: http
              containerPort: 80
          readinessProbe:
            httpGet:
              path: /
              port: http
          resources:
            limits:
              memory: 64Mi
          volumeMounts:
            - name: pages
              mountPath: /usr/share/nginx/html
      volumes:
        - name: pages
          configMap:
            name: pages
---
apiVersion: v1
kind: Service
metadata:
  name: site
spec:
  type: NodePort
  selector:
    app: site
  ports:
    - port: 80
      targetPort: http
      nodePort: 30080
